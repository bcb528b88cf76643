#include "tests/unit/unit.h"

#include <ev.h>

#include "supervisor/fleet/queue.h"

#define LOCK_COUNT 5

static const size_t limits[POOL_COUNT] = { [POOL_BUILDS] = 2, [POOL_FLASHES] = 1 };

static struct user {
	struct ticket ticket;
	unsigned locks; /* As bits; 0 while it has no ticket. */
	int arrival;
} users[12];

/* The reference model: it conflicts with no holder, and with nobody who came earlier. */
static bool may_run(const struct user *user)
{
	size_t rivals = 0;
	for (const struct user *other = users; other < users + COUNT(users); other++) {
		if (other != user && (other->locks & user->locks) &&
		    (other->ticket.granted || other->arrival < user->arrival))
			return false;
		rivals += other != user && other->ticket.granted &&
			  other->ticket.pool == user->ticket.pool;
	}
	return user->ticket.pool == POOL_UNLIMITED || rivals < limits[user->ticket.pool];
}

static bool shares_a_lock(const struct user *user)
{
	for (const struct user *other = users; other < users + COUNT(users); other++) {
		if (other != user && other->ticket.granted && (other->locks & user->locks))
			return true;
	}
	return false;
}

static void on_grant(struct ticket *ticket)
{
	assert_true(may_run(CONTAINER_OF(ticket, struct user, ticket)));
}

static json_t *choose_locks(struct user *user)
{
	json_t *names = json_array();
	user->locks = 1U << pick(LOCK_COUNT);
	user->locks |= 1U << pick(LOCK_COUNT);
	for (int bit = 0; bit < LOCK_COUNT; bit++) {
		if (user->locks & (1U << bit))
			json_array_append_new(names, json_sprintf("lock%d", bit));
	}
	return names;
}

static void tickets_are_granted_exactly_when_they_may_run(void **state)
{
	queue_limit(POOL_BUILDS, limits[POOL_BUILDS]);
	queue_limit(POOL_FLASHES, limits[POOL_FLASHES]);
	for (int round = 0; round < 5000; round++) {
		struct user *user = &users[pick(COUNT(users))];
		if (user->locks && !user->ticket.granted && !pick(3)) {
			queue_amend(&user->ticket, choose_locks(user));
		} else if (user->locks) {
			queue_leave(&user->ticket);
			user->locks = 0;
		} else {
			user->arrival = round;
			queue_enter(&user->ticket, choose_locks(user), pick(POOL_COUNT), on_grant);
		}
		ev_run(EV_DEFAULT, EVRUN_NOWAIT);
		for (user = users; user < users + COUNT(users); user++)
			assert_true(user->ticket.granted ? !shares_a_lock(user)
							 : !user->locks || !may_run(user));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(tickets_are_granted_exactly_when_they_may_run),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

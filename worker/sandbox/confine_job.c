#include "worker/sandbox/confine_job.h"

#include <fcntl.h>
#include <unistd.h>

#include "config/confine/landlock.h"
#include "config/confine/privileges.h"
#include "config/grants.h"
#include "proto/file.h"
#include "worker/sandbox/job_filter.h"

#define NO_LAYER_HINT                                                                       \
	"Install bubblewrap and allow user namespaces, or use a kernel with Landlock; see " \
	"docs/security.md."

json_t *layers_json(unsigned layers)
{
	static const char *const names[] = { "namespaces", "landlock", "seccomp", "rlimits" };
	json_t *json = json_array();
	for (size_t bit = 0; bit < COUNT(names); bit++) {
		if (layers & (1U << bit))
			json_array_append_new(json, json_string(names[bit]));
	}
	return json;
}

/* The first hidden path strictly below `path`, or NULL. */
static const char *hole_below(json_t *grants, const char *path)
{
	const char *other;
	json_t *grant;
	json_object_foreach(grants, other, grant) {
		if (grant_mode(grant) == GRANT_HIDE && path_within(other, path) &&
		    !same_text(other, path))
			return other;
	}
	return NULL;
}

/* Landlock can only add, so a tree with a hole is allowed piece by piece around it. */
static void allow_around_holes(const struct landlock *landlock, json_t *grants, const char *path,
			       int fd)
{
	bool has_hole = hole_below(grants, path);
	landlock_allow_fd(landlock, fd, has_hole ? MAY_LIST : MAY_READ);
	OWNED(json) json_t *names = has_hole ? folder_list(path) : NULL;
	size_t index;
	json_t *name;
	json_array_foreach(names, index, name) {
		OWNED(text) char *child =
			xasprintf("%s/%s", path[1] ? path : "", json_string_value(name));
		OWNED(fd) int child_fd =
			openat(fd, json_string_value(name), O_PATH | O_NOFOLLOW | O_CLOEXEC);
		if (grant_mode(json_object_get(grants, child)) != GRANT_HIDE)
			allow_around_holes(landlock, grants, child, child_fd);
	}
}

static void allow_grant(const struct landlock *landlock, const json_t *order, const char *path,
			int fd)
{
	json_t *grants = json_object_get(order, "grants");
	bool is_mounted = get_flag(order, "has_namespaces");
	switch (grant_mode(json_object_get(grants, path))) {
	case GRANT_OVERLAY:
	case GRANT_READ:
		if (!is_mounted)
			allow_around_holes(landlock, grants, path, fd);
		else /* The mount under an overlay grant is read-only if it is no overlay. */
			landlock_allow_fd(landlock, fd,
					  grants_mode_at(grants, path) == GRANT_READ
						  ? MAY_READ
						  : MAY_SCRIBBLE);
		break;
	case GRANT_WRITE:
		landlock_allow_fd(landlock, fd, MAY_WRITE);
		break;
	case GRANT_DEVICE:
		landlock_allow_fd(landlock, fd, MAY_USE_DEVICE);
		break;
	case GRANT_HIDE:
		if (is_mounted) /* Whatever is mounted below a blank inherits its rights. */
			landlock_allow_fd(landlock, fd, MAY_SCRIBBLE);
		break;
	default:
		break;
	}
}

/* Another job could have swapped a folder for a link between the plan and the mount. */
static bool is_as_planned(const json_t *grant, int fd)
{
	struct stat status;
	enum grant_mode mode = grant_mode(grant);
	if (mode != GRANT_READ && mode != GRANT_WRITE && mode != GRANT_DEVICE)
		return true;
	return fstat(fd, &status) == 0 && (int64_t)status.st_dev == get_int(grant, "device") &&
	       (int64_t)status.st_ino == get_int(grant, "inode");
}

static bool apply_grants(const struct landlock *landlock, const json_t *order, struct error *err)
{
	json_t *grants = json_object_get(order, "grants");
	const char *path;
	json_t *grant;
	json_object_foreach(grants, path, grant) {
		OWNED(fd) int fd = open(path, O_PATH | O_CLOEXEC);
		/* Out of reach now means a folder that only root's privileges opened. */
		if (fd >= 0 && !is_as_planned(grant, fd))
			return fail(err, ERR_SANDBOX, "Run it again.",
				    "%s changed as the job began", path);
		if (get_flag(grant, "is_state") && !get_flag(order, "has_namespaces") &&
		    grant_mode(json_object_get(grants, grants_above(grants, path))) == GRANT_WRITE)
			return fail(err, ERR_SANDBOX, "Give --state-dir a folder outside it.",
				    "without namespaces, the state folder %s cannot be hidden "
				    "inside %s",
				    path, grants_above(grants, path));
		if (landlock)
			allow_grant(landlock, order, path, fd);
	}
	return true;
}

static void allow_basics(const struct landlock *landlock, const json_t *order)
{
	static const char *const devices[] = { "/dev/null",   "/dev/zero",    "/dev/full",
					       "/dev/random", "/dev/urandom", "/dev/tty" };
	landlock_allow(landlock, "/proc", MAY_READ);
	if (get_flag(order, "has_namespaces")) {
		/* Only what is mounted is there to list or open. */
		landlock_allow(landlock, "/", MAY_LIST);
		landlock_allow(landlock, "/dev", MAY_USE_DEVICE);
		landlock_allow(landlock, "/dev/shm", MAY_SCRIBBLE);
		return;
	}
	for (size_t i = 0; i < COUNT(devices); i++)
		landlock_allow(landlock, devices[i], MAY_USE_DEVICE);
	landlock_allow(landlock, get_text(order, "scratch"), MAY_WRITE);
}

static void apply_limits(const json_t *order)
{
	/* Without a user namespace this limit would count all of the user's processes. */
	if (get_flag(order, "has_namespaces"))
		privileges_limit(RLIMIT_NPROC, get_int(order, "tasks_max"));
}

bool confine_job(const json_t *order, unsigned *layers, struct error *err)
{
	struct job_filter needs = {
		.has_namespaces = get_flag(order, "has_namespaces"),
		.network = get_flag(order, "network"),
		.is_flasher = get_flag(order, "is_flasher"),
	};
	*layers = LAYER_LIMITS | (needs.has_namespaces ? LAYER_NAMESPACES : 0);

	struct landlock landlock;
	bool has_landlock = landlock_begin(&landlock, needs.has_namespaces || needs.network);
	if (!apply_grants(has_landlock ? &landlock : NULL, order, err))
		return false;
	if (has_landlock)
		allow_basics(&landlock, order);
	privileges_drop();
	apply_limits(order);
	if (has_landlock && landlock_enforce(&landlock)) {
		needs.landlock_abi = landlock_abi();
		*layers |= LAYER_LANDLOCK;
	}
	if (job_filter_load(&needs))
		*layers |= LAYER_SECCOMP;

	if (get_flag(order, "require_sandbox") && !(*layers & (LAYER_NAMESPACES | LAYER_LANDLOCK)))
		return fail(err, ERR_SANDBOX, NO_LAYER_HINT,
			    "require_sandbox is set, and this system can confine no job's files");
	return true;
}

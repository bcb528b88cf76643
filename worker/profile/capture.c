#include "worker/profile/capture.h"

#include <string.h>

#include "proto/clock.h"
#include "proto/text.h"
#include "worker/console/console.h"
#include "worker/profile/capture_news.h"
#include "worker/profile/folder.h"

enum ending { STILL_RUNNING, BY_TIMER, BY_HAND, BY_FAILED_COMMAND };

static struct {
	bool is_running;
	bool is_awaiting_send;
	struct feed feed;
	struct console_observer observer;
	ev_timer due, timer;
} capture;

/* A capture that begins when its command is sent. */
struct launch {
	struct send_hook hook;
	struct capture_order *order;
	char *path; /* NULL until it has begun. */
	bool has_failed;
};

void release_capture_order(struct capture_order *order)
{
	release_record_format(&order->plan.format);
}

/* `cut_off_by` is NULL for one that ended as it should. */
static void finish(const char *cut_off_by, bool is_count_true)
{
	const char *name = capture.feed.file.name;
	OWNED(text) char *summary = feed_summary(&capture.feed);
	OWNED(text) char *text =
		!cut_off_by     ? xasprintf("Capture %s ended with %s", name, summary)
		: is_count_true ? xasprintf("Capture %s was cut off: %s. It has %s", name,
					    cut_off_by, summary)
				: xasprintf("Capture %s was cut off: %s", name, cut_off_by);
	capture_news_ended(name, text, cut_off_by != NULL);
	console_unobserve(&capture.observer);
	timer_stop(&capture.due);
	timer_stop(&capture.timer);
	release_feed(&capture.feed);
	capture.is_running = false;
}

static void advance(enum ending ending)
{
	struct error err;
	bool is_unplugged = console_missing_since() != 0;
	if (!feed_advance(&capture.feed, ending != STILL_RUNNING || is_unplugged, &err))
		finish(err.message, false);
	else if (feed_is_complete(&capture.feed) || ending == BY_HAND)
		finish(NULL, true);
	else if (is_unplugged)
		finish("the device was unplugged, or its port was lost", true);
	else if (ending == BY_TIMER)
		finish(capture.feed.plan.goal ? "its timeout ran out" : NULL, true);
	else if (ending == BY_FAILED_COMMAND)
		finish("its command failed", true);
}

static bool take_all(enum ending ending)
{
	if (!capture.is_running)
		return false;
	console_drain();
	advance(ending);
	return true;
}

bool capture_stop(void)
{
	return take_all(BY_HAND);
}

void capture_catch_up(void)
{
	if (capture.is_running)
		advance(STILL_RUNNING);
}

void capture_report(struct run *run)
{
	capture_catch_up();
	capture_news_tell(run);
}

static void on_due(struct ev_loop *loop, ev_timer *timer, int events)
{
	advance(STILL_RUNNING);
}

static void on_timer(struct ev_loop *loop, ev_timer *timer, int events)
{
	take_all(BY_TIMER);
}

static void on_console_change(struct console_observer *observer)
{
	ev_feed_event(EV_DEFAULT, &capture.due, EV_TIMER);
}

static struct cursor end_of_output(void)
{
	console_drain();
	return console_log(NULL)->end;
}

static bool begin(struct run *run, struct launch *launch, const struct cursor *from)
{
	struct capture_order *order = launch->order;
	struct capture_file file;
	if (!capture_file_open(&file, order->name, order->mode, &run->err))
		return false;
	launch->path = folder_path(CAPTURES, file.name);
	capture_news_began(file.name);
	struct cursor start = from ? *from : end_of_output();
	feed_init(&capture.feed, &order->plan, &file, &start);
	capture.is_running = true;
	capture.is_awaiting_send = false;
	capture.observer.changed = on_console_change;
	console_observe(&capture.observer);
	timer_init(&capture.due, on_due, NULL);
	timer_init(&capture.timer, on_timer, NULL);
	if (order->timeout_ms)
		timer_start(&capture.timer, order->timeout_ms);
	return true;
}

static bool on_send(struct send_hook *hook, struct run *run, const struct buffer *bytes)
{
	struct launch *launch = CONTAINER_OF(hook, struct launch, hook);
	if (!launch->path && !begin(run, launch, NULL))
		launch->has_failed = true;
	return launch->path != NULL;
}

/* A reply that its profile did not foresee is no failure here: it is what is being captured. */
static bool begin_with_command(struct run *run, struct launch *launch)
{
	const char *command = launch->order->command;
	struct cursor before = end_of_output();
	capture.is_awaiting_send = true;
	bool succeeded = run_hooked_line(run, command, &launch->hook);
	capture.is_awaiting_send = false;
	if (!launch->path)
		return succeeded && !launch->has_failed && begin(run, launch, &before);
	if (!succeeded && run_must_stop(run)) {
		take_all(BY_FAILED_COMMAND);
		return false;
	}
	if (!succeeded)
		run_say(run, "%s: %s", command, run->err.message);
	return true;
}

bool capture_start(struct run *run, struct capture_order *order)
{
	if (!capture_file_check(order->name, &run->err))
		return false;
	if (run->is_rehearsal)
		return !order->command || run_inner_line(run, order->command);
	capture_catch_up();
	if (capture.is_running)
		return fail(&run->err, ERR_BUSY, "/cap.stop ends it.",
			    "A capture is already running, into %s", capture.feed.file.name);
	if (capture.is_awaiting_send)
		return run_fail(run, "A capture's command cannot start another capture");
	struct launch launch = { .hook.before_send = on_send, .order = order };
	bool has_begun =
		console_port(&run->err) &&
		(order->command ? begin_with_command(run, &launch) : begin(run, &launch, NULL));
	OWNED(text) char *path = launch.path;
	capture_catch_up();
	return has_begun && run_set_value(run, text_json(path, strlen(path))) &&
	       run_set_data(run, NULL);
}

/*
 * boardmux-jail: confines one configured command, keeps its output, and does not exit until every
 * process that it started is gone. It thereby holds the device lock for exactly that long.
 */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "config/access.h"
#include "proto/channel.h"
#include "proto/clock.h"
#include "proto/file.h"
#include "proto/process.h"
#include "worker/sandbox/aftermath.h"
#include "worker/sandbox/bubblewrap.h"
#include "worker/sandbox/confine_job.h"
#include "worker/sandbox/drain.h"
#include "worker/sandbox/inside.h"
#include "worker/sandbox/launch.h"
#include "worker/sandbox/meter.h"
#include "worker/sandbox/order.h"

#define EXIT_FORMAT_VERSION 1
#define TERM_GRACE_MS 1000     /* For make to delete a half-written target. */
#define PIPE_GRACE_MS 200      /* For a `tee` that trails the command. */
#define DETACHED_GRACE_MS 5000 /* For a flasher that went into the background. */
#define SWEEP_EVERY_MS 10

static struct {
	json_t *spec;
	json_t *record; /* Becomes exit.json. */
	struct channel channel;
	struct launch launch;
	int64_t output_mb; /* 0 is unlimited. */
	ev_io reports;     /* Active until the command has exited. */
	ev_child reaper;
	ev_timer deadline, sweep;
	ev_signal terminate;
} jail;

static void warn(const char *warning)
{
	const char *earlier = get_text(jail.record, "warning") ?: "";
	OWNED(text) char *all = xasprintf("%s%s%s", earlier, *earlier ? "; " : "", warning ?: "");
	if (warning && !strstr(earlier, warning))
		set_text(jail.record, "warning", all);
}

static bool tree_is_gone(void)
{
	siginfo_t unused;
	return waitid(P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT) < 0 && errno == ECHILD;
}

static void on_sweep(struct ev_loop *loop, ev_timer *timer, int events)
{
	if (get_flag(jail.spec, "must_finish") && !get_text(jail.record, "ended_by"))
		warn("the command left processes in the background, which were ended 5 s later; it "
		     "must wait for its flasher");
	process_kill_descendants(NULL);
	timer_start(timer, SWEEP_EVERY_MS);
}

static void sweep_within(int64_t delay_ms)
{
	if (!ev_is_active(&jail.sweep) ||
	    ev_timer_remaining(EV_DEFAULT, &jail.sweep) * 1000 > (double)delay_ms)
		timer_start(&jail.sweep, delay_ms);
}

static bool end_early(const char *reason, int64_t grace_ms)
{
	if (grace_ms)
		shutdown(jail.launch.control, SHUT_WR);
	sweep_within(grace_ms);
	if (json_object_get(jail.record, "ended_by"))
		return false;
	set_text(jail.record, "ended_by", reason);
	return true;
}

static void on_exceeded(const char *key, int64_t limit)
{
	if (end_early(key, 0))
		set_int(jail.record, "limit", limit);
}

/* Leftovers get to finish their output: briefly, or for a flash as long as it takes. */
static void review(void)
{
	if (ev_is_active(&jail.reports))
		return;
	if (tree_is_gone())
		ev_break(EV_DEFAULT, EVBREAK_ALL);
	else if (!get_flag(jail.spec, "must_finish"))
		sweep_within(drain_is_open() ? PIPE_GRACE_MS : SWEEP_EVERY_MS);
	else if (!drain_is_open())
		sweep_within(DETACHED_GRACE_MS);
}

static void warn_of_discarded(const char *path)
{
	OWNED(text) char *warning =
		xasprintf("%s was written in the job's own home, which is thrown away; to "
			  "keep it, add its folder to %s.sandbox.write",
			  path, get_text(jail.spec, "name"));
	warn(warning);
}

/* With no report, the command's parent was killed, and the command with it. */
static void on_report(struct ev_loop *loop, ev_io *watcher, int events)
{
	struct inside_report report;
	if (recv(watcher->fd, &report, sizeof(report), 0) != sizeof(report))
		report = (struct inside_report){ .wait_status = SIGKILL };
	if (report.discarded[0])
		warn_of_discarded(report.discarded);
	int status = report.wait_status;
	set_int(jail.record, "exit_code",
		WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status));
	ev_io_stop(loop, watcher);
	review();
}

static void on_child(struct ev_loop *loop, ev_child *child, int events)
{
	review();
}

static void on_deadline(struct ev_loop *loop, ev_timer *timer, int events)
{
	end_early("timeout", 0);
}

static void on_received(struct channel *channel, const struct message *message)
{
	if (message->type == MSG_CANCEL)
		end_early("cancel", TERM_GRACE_MS);
}

static void on_orphaned(struct channel *channel, const struct error *fault)
{
	if (!get_flag(jail.spec, "must_finish"))
		end_early("shutdown", TERM_GRACE_MS);
}

static void on_terminate(struct ev_loop *loop, ev_signal *watcher, int events)
{
	on_orphaned(NULL, NULL);
}

static void on_output(uint64_t total, const char *latest_line)
{
	OWNED(json) json_t *body = json_object();
	set_text(body, "line", latest_line);
	if (!jail.channel.outbox.pending.length)
		channel_send(&jail.channel, MSG_OUTPUT, 0, body);
	if (jail.output_mb && total > (uint64_t)jail.output_mb * MIB)
		on_exceeded("output_mb", jail.output_mb);
}

static bool start_command(struct error *err)
{
	bool is_board = get_flag(jail.spec, "is_board");
	OWNED(fd) int input = is_board ? CHILD_EXTRA_FD : open("/dev/null", O_RDONLY | O_CLOEXEC);
	OWNED(fd) int output = is_board ? -1 : drain_pipe(STDOUT_FILENO);
	OWNED(fd) int errors = drain_pipe(STDERR_FILENO);
	return launch_start(&jail.launch, jail.spec,
			    (int[]){ input, is_board ? input : output, errors }, err);
}

static void enforce_limits(void)
{
	const json_t *sandbox = json_object_get(jail.spec, "sandbox");
	if (get_int(jail.spec, "timeout_ms"))
		timer_start(&jail.deadline, get_int(jail.spec, "timeout_ms"));
	if (!sandbox || !order_is_metered(jail.spec))
		return;
	struct allowance allowance = allowance_of(sandbox);
	json_t *grants = json_object_get(jail.launch.plan, "grants");
	bool has_mounts = jail.launch.layers & LAYER_NAMESPACES;
	meter_start(&allowance, has_mounts ? bubblewrap_tmpfs_paths(grants) : NULL, on_exceeded);
	jail.output_mb = allowance.output_mb;
}

static bool run_command(struct error *err)
{
	ev_child_init(&jail.reaper, on_child, 0, 0);
	ev_child_start(EV_DEFAULT, &jail.reaper);
	if (!start_command(err))
		return false;
	ev_io_init(&jail.reports, on_report, jail.launch.control, EV_READ);
	ev_io_start(EV_DEFAULT, &jail.reports);
	OWNED(json) json_t *started = json_pack("{so}", "sandbox", layers_json(jail.launch.layers));
	json_object_update(jail.record, started);
	channel_send(&jail.channel, MSG_STARTED, 0, started);
	enforce_limits();
	ev_run(EV_DEFAULT, 0);
	return true;
}

/* The worker will look in the output for signs that the sandbox was in the way. */
static void record_access(void)
{
	const json_t *sandbox = json_object_get(jail.spec, "sandbox");
	const json_t *plan = jail.launch.plan;
	json_t *access = json_pack("{sO sO sO*}", "grants", json_object_get(plan, "grants"),
				   "withheld", json_object_get(sandbox, "withheld"), "closed_cwd",
				   json_object_get(plan, "closed_cwd"));
	set_text(access, "name", get_text(jail.spec, "name"));
	set_text(access, "cwd", get_text(jail.spec, "cwd"));
	set_flag(access, "network", get_flag(sandbox, "network"));
	set_flag(access, "is_flasher", get_flag(sandbox, "is_flasher"));
	set_flag(access, "has_env_script", get_text(jail.spec, "env_script"));
	set_flag(access, "has_namespaces", jail.launch.layers & LAYER_NAMESPACES);
	json_object_set_new(jail.record, "access", access);
}

static void conclude_command(void)
{
	struct error err;
	const json_t *plan = jail.launch.plan;
	bool succeeded = !get_int(jail.record, "exit_code") && !get_text(jail.record, "ended_by");
	if (plan && !(jail.launch.layers & (LAYER_NAMESPACES | LAYER_LANDLOCK)))
		warn("this system has neither namespaces nor Landlock, so the job could touch any "
		     "of your files");
	if (plan && !succeeded)
		record_access();
	/* After the flash, because commands such as `make flash` build first. */
	if (succeeded && !aftermath_save_elf(jail.spec, &err)) {
		unlink(get_text(jail.spec, "elf_copy")); /* It is no longer what the board runs. */
		warn(err.message);
	}
	/* A board runs for so long that whatever appeared is far more likely the user's. */
	if (!get_flag(jail.spec, "is_board"))
		aftermath_review_settings(plan, warn);
}

static void run(void)
{
	struct error err;
	bool has_command = json_object_get(jail.spec, "argv");
	if (has_command ? !run_command(&err) : !aftermath_save_elf(jail.spec, &err))
		json_object_set_new(jail.record, "error", error_to_json(&err));
	else if (has_command)
		conclude_command();
	else
		set_int(jail.record, "exit_code", 0);
	OWNED(text) char *hash = aftermath_hash_image(jail.spec);
	if (hash)
		set_text(jail.record, "image_sha256", hash);
	launch_clean_up(&jail.launch);
}

static void report(void)
{
	if (!drain_close(jail.record))
		warn("some of its output is missing, since the state folder's disk refused it");
	set_int(jail.record, "finished_ms", clock_wall_ms());
	if (get_flag(jail.spec, "is_board"))
		set_text(jail.record, "first_errors", drain_first_errors());
	OWNED(text) char *path = xasprintf("%s/exit.json", get_text(jail.spec, "folder"));
	if (!file_save_json(path, jail.record)) {
		warn("its result could not be stored, so a later supervisor may not have it");
		json_object_del(jail.record, "version"); /* Only a stored record has one. */
	}
	channel_send(&jail.channel, MSG_ENDED, 0, jail.record);
	outbox_finish(&jail.channel.outbox, TERM_GRACE_MS);
}

/* It skips the exit handlers, since a sanitizer's need more than a confined process has. */
static _Noreturn void probe_main(void)
{
	signal(SIGPIPE, SIG_IGN); /* bubblewrap may give up before it has read its order. */
	_exit(json_dumpfd(layers_json(launch_probe()), STDOUT_FILENO, 0) ? EXIT_FAILURE
									 : EXIT_SUCCESS);
}

int main(int argc, char **argv)
{
	static const struct channel_events channel_events = { on_received, on_orphaned };
	static const struct drain_events drain_events = { on_output, review };
	if (argc == 2 && same_text(argv[1], INSIDE_FLAG))
		inside_main();
	if (argc == 2 && same_text(argv[1], JAIL_PROBE_FLAG))
		probe_main();

	loop_init();
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	signal(SIGHUP, SIG_IGN);
	signal(SIGINT, SIG_IGN);
	ev_signal_init(&jail.terminate, on_terminate, SIGTERM);
	ev_signal_start(EV_DEFAULT, &jail.terminate);

	jail.spec = channel_open_to_parent(&jail.channel, &channel_events);
	setenv("HOME", get_text(jail.spec, "home") ?: "/", 1);
	jail.record = json_pack("{si}", "version", EXIT_FORMAT_VERSION);
	timer_init(&jail.deadline, on_deadline, NULL);
	timer_init(&jail.sweep, on_sweep, NULL);
	drain_open(get_text(jail.spec, "folder"), &drain_events);
	run();
	report();
	return EXIT_SUCCESS;
}

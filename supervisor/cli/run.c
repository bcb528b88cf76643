/* boardmux run: one job with live output, through the tools and resources that an agent uses. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "proto/clock.h"
#include "proto/file.h"
#include "proto/text.h"
#include "supervisor/cli/session.h"
#include "supervisor/cli/terminal.h"
#include "supervisor/cli/upload.h"
#include "supervisor/cli/verdict.h"
#include "supervisor/tools/tool.h"

#define LISTEN_MS 100 /* At a time; a signal or the verdict waits no longer. */

struct runner {
	struct session session;
	FILE *live; /* Where the job's output goes. */
	char *device_id;
	const char *job_id;
	char *page_uri, *part;
	bool is_booting;
	char *cursor;       /* In the console's log. */
	struct buffer held; /* An escape sequence that the next page will finish. */
	bool ends_mid_line;
	int stopped_by; /* The signal that cancelled the job. */
};

static enum error_kind failure_kind(const json_t *reply)
{
	return error_kind_of(get_text(json_object_get(reply, "error"), "type"));
}

static void relay(struct runner *runner, const char *bytes, size_t length)
{
	struct buffer *held = &runner->held;
	buffer_add(held, bytes, length);
	size_t whole = text_before_open_escape(held->data, held->length);
	terminal_relay(runner->live, held->data, whole);
	if (whole)
		runner->ends_mid_line = held->data[whole - 1] != '\n';
	buffer_consume(held, whole);
}

/* A deploy's output comes in parts, and each gets a heading. */
static void announce(struct runner *runner, const char *part)
{
	if (!part || same_text(part, runner->part))
		return;
	terminal_print(stderr, BOLD, "%s== %s\n", runner->ends_mid_line ? "\n" : "", part);
	runner->ends_mid_line = false;
	free(runner->part);
	runner->part = xstrdup(part);
}

/* Prints what there is. `*finished` tells whether that was all. */
static bool show_output(struct runner *runner, bool *finished, struct error *err)
{
	for (bool more = true; more && !session_has_signal();) {
		OWNED(json) json_t *result =
			session_request(&runner->session, "resources/read",
					json_pack("{ss}", "uri", runner->page_uri), err);
		const json_t *page =
			json_object_get(json_object_get(result, "_meta"), "boardmux/page");
		const json_t *text = json_object_get(
			json_array_get(json_object_get(result, "contents"), 0), "text");
		if (!get_text(page, "next_uri"))
			return false;
		if (!runner->is_booting)
			announce(runner, get_text(page, "part"));
		relay(runner, json_string_value(text), json_string_length(text));
		/* While the job runs, half a character at the end is more, but not yet. */
		more = get_flag(page, "more") &&
		       !same_text(runner->page_uri, get_text(page, "next_uri"));
		free(runner->page_uri);
		runner->page_uri = xstrdup(get_text(page, "next_uri"));
		*finished = get_flag(page, "finished") && !more;
		if (!more && starts_with(get_text(page, "status") ?: "", "boot:"))
			runner->is_booting = true;
	}
	return true;
}

/* What the board has printed since the flash. Returns whether it could be read. */
static bool show_console(struct runner *runner, int duration_ms)
{
	OWNED(text) char *part = xasprintf("%s: boot", runner->device_id);
	announce(runner, part);
	OWNED(json) json_t *reply =
		session_call(&runner->session, "read_serial_log",
			     json_pack("{ss ss* si si si}", "device_id", runner->device_id,
				       "cursor", runner->cursor, "duration_ms", duration_ms,
				       "max_lines", INT32_MAX, "max_bytes", (int)MIB),
			     &(struct error){ 0 });
	const json_t *data = json_object_get(reply, "data");
	size_t index;
	json_t *line;
	json_array_foreach(json_object_get(data, "lines"), index, line) {
		relay(runner, get_text(line, "line"), strlen(get_text(line, "line")));
		if (!get_flag(line, "partial"))
			relay(runner, "\n", 1);
	}
	if (!get_text(data, "cursor"))
		return false;
	free(runner->cursor);
	runner->cursor = xstrdup(get_text(data, "cursor"));
	return true;
}

/* SIGQUIT is the only way to say "force", so that no impatient Ctrl-C can cut a flash. */
static bool cancel(struct runner *runner, int signal, struct error *err)
{
	OWNED(json) json_t *reply = session_call(
		&runner->session, "cancel_job",
		json_pack("{ss sb}", "job_id", runner->job_id, "force", signal == SIGQUIT), err);
	if (failure_kind(reply) == ERR_CONFIRMATION)
		terminal_print(stderr, WARNING,
			       "\nboardmux: the flash goes on, since half an image may not boot. "
			       "Ctrl-\\ ends it anyway.\n");
	else if (get_flag(json_object_get(reply, "data"), "cancelled"))
		runner->stopped_by = signal;
	return reply;
}

static bool follow(struct runner *runner, const char *log_uri, struct error *err)
{
	runner->page_uri = xstrdup(log_uri);
	OWNED(json) json_t *subscribed = session_request(&runner->session, "resources/subscribe",
							 json_pack("{ss}", "uri", log_uri), err);
	for (bool finished = false; subscribed && show_output(runner, &finished, err);) {
		if (finished)
			return true;
		if (runner->is_booting && !session_has_signal() && show_console(runner, LISTEN_MS))
			continue;
		int signal = session_await_news(&runner->session);
		if (signal && !cancel(runner, signal, err))
			return false;
	}
	return false;
}

static bool has_watched_boot(const json_t *reply)
{
	const json_t *stages = json_object_get(json_object_get(reply, "data"), "stages");
	return same_text(get_text(json_array_get(stages, json_array_size(stages) - 1), "stage"),
			 "boot");
}

static void on_queued(struct session *session, const char *message)
{
	static bool has_told;
	if (!has_told)
		terminal_print(stderr, FAINT, "waiting for a free board: %s\n", message);
	has_told = true;
}

/* The lease ends with this process, so a signal that ends the wait leaves nothing behind. */
static json_t *reserve_by_tag(struct runner *runner, const char *action, struct error *err)
{
	json_t *arguments =
		json_pack("{sb si ss}", "tied", true, "wait_ms", INT32_MAX, "for", action);
	set_text(arguments, "tag", runner->device_id);
	runner->session.progressed = on_queued;
	json_t *reply = session_call(&runner->session, "reserve_device", arguments, err);
	runner->session.progressed = NULL;
	if (!get_flag(reply, "ok"))
		return reply;
	free(runner->device_id);
	runner->device_id = xstrdup(get_text(json_object_get(reply, "data"), "device_id") ?: "");
	terminal_print(stderr, FAINT, "using %s\n", runner->device_id);
	return reply;
}

static json_t *run_job(struct runner *runner, const char *tool, const struct options *options,
		       struct error *err)
{
	OWNED(json) json_t *arguments = json_pack("{si sb}", "wait_ms", 0, "tied", true);
	if (!upload_send(&runner->session, options->image, arguments, "image", err) ||
	    !upload_send(&runner->session, options->elf, arguments, "elf", err))
		return NULL;
	if (starts_with(runner->device_id, "tag:")) {
		OWNED(json) json_t *reserved = reserve_by_tag(runner, options->words[1], err);
		if (!get_flag(reserved, "ok"))
			return TAKE(reserved);
	}
	session_catch_signals();
	set_text(arguments, "device_id", runner->device_id);
	OWNED(json) json_t *first = session_call(&runner->session, tool, TAKE(arguments), err);
	const json_t *data = json_object_get(first, "data");
	runner->job_id = get_text(data, "job_id");
	if (!runner->job_id)
		return TAKE(first);
	if (get_flag(data, "queued"))
		terminal_print(stderr, FAINT, "%s\n", get_text(data, "status"));
	if (!follow(runner, get_text(data, "log_uri"), err))
		return NULL;
	json_t *reply = session_call(
		&runner->session, "wait_job",
		json_pack("{ss si}", "job_id", runner->job_id, "wait_ms", INT32_MAX), err);
	if (has_watched_boot(reply))
		show_console(runner, 0);
	return reply;
}

static void print_outcome(const json_t *reply, const char *device_id, const char *action,
			  int64_t took_ms)
{
	const json_t *data = json_object_get(reply, "data");
	const json_t *error = json_object_get(reply, "error");
	if (get_text(data, "verdict")) {
		OWNED(text) char *here = path_real(".");
		terminal_print(stderr, PLAIN, "\n");
		verdict_print_stages(stderr, data);
		verdict_print(stderr, data, here);
		return;
	}
	if (get_text(data, "warning"))
		terminal_print(stderr, WARNING, "warning: %s\n", get_text(data, "warning"));
	if (!get_flag(reply, "ok")) {
		terminal_print(stderr, BAD, "%s", get_text(error, "type"));
		if (get_text(data, "cause") && !same_text(get_text(data, "cause"), "unknown"))
			terminal_print(stderr, BAD, " (%s)", get_text(data, "cause"));
		terminal_print(stderr, PLAIN, ": %s\n", get_text(error, "message"));
		if (*get_text(error, "hint"))
			terminal_print(stderr, FAINT, "%s\n", get_text(error, "hint"));
		return;
	}
	OWNED(text) char *layers = terminal_quote(json_object_get(data, "sandbox"));
	terminal_print(stderr, GOOD, "%s: %s ok", device_id, action);
	terminal_print(stderr, FAINT, " in %.1f s; sandbox: %s\n", (double)took_ms / 1000,
		       *layers ? layers : "none");
}

static const char *tool_for(const char *word)
{
	static const char *const tools[][2] = { { "build", "build_firmware" },
						{ "flash", "flash_firmware" },
						{ "reset", "reset_device" },
						{ "deploy", "deploy_firmware" } };
	for (size_t i = 0; i < COUNT(tools); i++) {
		if (same_text(tools[i][0], word))
			return tools[i][1];
	}
	return NULL;
}

static bool check_words(const struct options *options, struct error *err)
{
	const char *action = options->words[1];
	bool flashes = same_text(action, "flash") || same_text(action, "deploy");
	if (!tool_for(action))
		return fail(err, ERR_ARGUMENT,
			    "Usage: boardmux run DEVICE build|flash|reset|deploy",
			    "unknown action: %s", action);
	if ((options->image || options->elf) && !flashes)
		return fail(err, ERR_ARGUMENT, "",
			    "--image and --elf go with flash and deploy only");
	return upload_check(options->image, err) && upload_check(options->elf, err);
}

static int fail_to_run(const struct options *options, const struct error *err)
{
	if (options->json)
		terminal_print_json(envelope_of_failure(error_type(err->kind), err, NULL));
	return complain_of(err);
}

int run_main(const struct options *options)
{
	struct error err;
	if (!check_words(options, &err))
		return fail_to_run(options, &err);
	const char *action = options->words[1];
	int64_t began_ms = clock_steady_ms();
	struct runner runner = { .live = options->json ? stderr : stdout,
				 .device_id = xstrdup(options->words[0]) };
	OWNED(json) json_t *reply = session_open(&runner.session, options, &err)
					    ? run_job(&runner, tool_for(action), options, &err)
					    : NULL;
	OWNED(text) char *device_id = runner.device_id;
	release_session(&runner.session);
	free(runner.page_uri);
	free(runner.part);
	free(runner.cursor);
	release_buffer(&runner.held);
	if (runner.ends_mid_line)
		terminal_relay(stderr, "\n", 1);
	if (!reply)
		return fail_to_run(options, &err);
	if (options->json)
		terminal_print_json(json_incref(reply));
	else
		print_outcome(reply, device_id, action, clock_steady_ms() - began_ms);
	if (runner.stopped_by)
		return 128 + runner.stopped_by;
	return get_flag(reply, "ok") ? EXIT_OK : exit_status_of(failure_kind(reply));
}

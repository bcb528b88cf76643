#include "supervisor/fleet/journal.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#include "proto/outbox.h"
#include "proto/text.h"

#define BACKLOG_MAX (4 * MIB)
#define EXIT_PATIENCE_MS 100

static struct outbox outbox;
static ev_prepare flusher; /* One write serves all the events of a turn of the loop. */
static int64_t dropped;
static enum journal_style style;
static bool is_for_systemd;
static void (*listener)(const json_t *notice);

static int priority_of(const json_t *event)
{
	const char *name = get_text(event, "event");
	if (strstr(name, "error") || strstr(name, "crashed"))
		return LOG_ERR;
	return strstr(name, "warning") || strstr(name, "missing") || strstr(name, "dropped")
		       ? LOG_WARNING
		       : LOG_INFO;
}

/* The journal keeps the time itself. One event stays one line, whatever its text holds. */
static void add_words(const json_t *event)
{
	OWNED(buffer) struct buffer words = { 0 };
	const char *key;
	json_t *value;
	json_object_foreach((json_t *)event, key, value) {
		if (json_is_string(value) && !strstr(key, "_time"))
			buffer_printf(&words, " %s%s", json_string_value(value),
				      same_text(key, "event") ? ":" : "");
		else if (json_is_integer(value))
			buffer_printf(&words, " %lld", json_integer_value(value));
	}
	for (size_t i = 0; i < words.length; i++) {
		if (words.data[i] == '\n')
			words.data[i] = ' ';
	}
	buffer_printf(&outbox.pending, "<%d>", priority_of(event));
	text_add_plain(&outbox.pending, words.data + 1, words.length - 1);
}

static void add_line(json_t *event)
{
	if (is_for_systemd)
		add_words(event);
	else
		buffer_add_json(&outbox.pending, event);
	buffer_add_text(&outbox.pending, "\n");
	json_decref(event);
	ev_prepare_start(EV_DEFAULT, &flusher);
}

static void admit_drops(struct outbox *emptied)
{
	if (dropped)
		add_line(json_pack("{ss sI}", "event", "events_dropped", "count",
				   (json_int_t)dropped));
	dropped = 0;
}

static void on_flush(struct ev_loop *loop, ev_prepare *watcher, int events)
{
	ev_prepare_stop(loop, watcher);
	outbox_flush(&outbox);
}

static bool stderr_is_systemds(void)
{
	struct stat status = { 0 };
	fstat(STDERR_FILENO, &status);
	OWNED(text) char *stream =
		xasprintf("%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
	return same_text(getenv("JOURNAL_STREAM"), stream);
}

void journal_open(enum journal_style wanted)
{
	style = wanted;
	is_for_systemd = style == JOURNAL_SERVICE && stderr_is_systemds();
	outbox_init(&outbox, STDERR_FILENO, admit_drops);
	ev_prepare_init(&flusher, on_flush);
}

void journal_close(void)
{
	admit_drops(&outbox);
	outbox_finish(&outbox, EXIT_PATIENCE_MS);
	outbox_release(&outbox);
}

static bool has_room(void)
{
	bool is_full = outbox.pending.length > BACKLOG_MAX;
	dropped += is_full;
	if (!is_full)
		admit_drops(&outbox);
	return !is_full;
}

/* People read systemd's journal. Traces would show them each poll, and a running job as failed. */
static bool is_wanted(const char *event)
{
	if (style != JOURNAL_SERVICE)
		return style == JOURNAL_JSON;
	return !same_text(event, "serial_log_line") &&
	       !(is_for_systemd && same_text(event, "tool_execution_trace"));
}

void journal_write(json_t *event)
{
	if (is_wanted(get_text(event, "event")) && has_room())
		add_line(event);
	else
		json_decref(event);
}

void journal_audited(const json_t *entry)
{
	if (!is_for_systemd)
		return;
	const char *user = get_text(entry, "user");
	OWNED(text) char *whose = user ? xasprintf("(%s)", user) : NULL;
	journal_write(json_pack("{ss ss* ss* ss*}", "event", get_text(entry, "action"), "device_id",
				get_text(entry, "device_id"), "result", get_text(entry, "result"),
				"user", whose));
}

void journal_write_line(const char *line, size_t length)
{
	if (!has_room())
		return;
	buffer_add(&outbox.pending, line, length);
	ev_prepare_start(EV_DEFAULT, &flusher);
}

void journal_listen(void (*wanted)(const json_t *notice))
{
	listener = wanted;
}

void journal_notice(const char *event, const char *device_id, const char *message)
{
	json_t *json = json_pack("{ss ss*}", "event", event, "device_id", device_id);
	set_text(json, "message", message);
	if (listener)
		listener(json);
	journal_write(json);
}

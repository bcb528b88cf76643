#include "worker/profile/gate.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "proto/clock.h"
#include "proto/file.h"
#include "worker/console/commands.h"
#include "worker/console/console.h"
#include "worker/profile/talk.h"

#define UNFINISHED_FILE "unfinished.v1"
#define UNFINISHED_MAX (64 * KIB)
#define BROKEN_LINE_MAX KIB
#define CONTROL(letter) ((letter)&0x1f)
#define DELETE 0x7f

static char *store;
static struct buffer unfinished; /* What was sent since the device's own line end. */
static int64_t last_sent_ms;     /* When the last of that went, on the wall clock. */

static bool needs_no_end(void)
{
	return !json_string_length(json_object_get(talk.settings, "eol"));
}

static bool is_erasing_key(char byte)
{
	return byte == '\b' || byte == DELETE || byte == CONTROL('U') || byte == CONTROL('W') ||
	       byte == CONTROL('C');
}

static bool is_control(char byte)
{
	return ((unsigned char)byte < ' ' && byte != '\t') || byte == DELETE;
}

static bool is_break(char byte)
{
	const json_t *eol = json_object_get(talk.settings, "eol");
	return byte == '\r' || byte == '\n' ||
	       (eol && memchr(json_string_value(eol), byte, json_string_length(eol)));
}

/* A device may act on one of CR and LF, and pass over the other. */
static bool ends_own_line(const char *bytes, size_t length)
{
	const json_t *eol = json_object_get(talk.settings, "eol");
	size_t wanted = json_string_length(eol);
	if (!wanted)
		return is_break(bytes[length - 1]);
	return length >= wanted &&
	       memcmp(bytes + length - wanted, json_string_value(eol), wanted) == 0;
}

static void save(void)
{
	OWNED(fd) int fd = open(store, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	file_write_all(fd, &last_sent_ms, sizeof(last_sent_ms));
	file_write_all(fd, unfinished.data, unfinished.length);
}

static void restore(void)
{
	file_read(store, 4 * UNFINISHED_MAX, &unfinished);
	if (unfinished.length < sizeof(last_sent_ms))
		return;
	memcpy(&last_sent_ms, unfinished.data, sizeof(last_sent_ms));
	buffer_consume(&unfinished, sizeof(last_sent_ms));
}

static void forget_line(void)
{
	if (!unfinished.length)
		return;
	buffer_truncate(&unfinished, 0);
	save();
}

void gate_note_boot(int64_t time_ms)
{
	if (time_ms >= last_sent_ms) /* A mark precedes its reset, which takes longer than 1 ms. */
		forget_line();
}

static void on_sent(const char *bytes, size_t length)
{
	last_sent_ms = clock_wall_ms();
	bool was_empty = !unfinished.length;
	for (size_t i = 0; talk.id && i < length; i++) {
		buffer_add(&unfinished, bytes + i, 1);
		if (ends_own_line(unfinished.data, unfinished.length) ||
		    (is_break(bytes[i]) && unfinished.length > BROKEN_LINE_MAX))
			buffer_truncate(&unfinished, 0);
	}
	if (!was_empty || unfinished.length)
		save();
}

void gate_init(const char *folder)
{
	if (!folder)
		return;
	store = xasprintf("%s/" UNFINISHED_FILE, folder);
	restore();
	judge_init(folder);
	commands_observe(on_sent);
}

/* What is left after a line editor has obeyed backspace, Ctrl-U, Ctrl-W and Ctrl-C. */
static char *edited(const char *bytes, size_t length)
{
	OWNED(buffer) struct buffer line = { 0 };
	for (const char *at = bytes; at < bytes + length; at++) {
		size_t kept = line.length;
		if (*at == '\b' || *at == DELETE)
			kept -= kept > 0;
		else if (*at == CONTROL('U') || *at == CONTROL('C'))
			kept = 0;
		while (*at == CONTROL('W') && kept && line.data[kept - 1] == ' ')
			kept--;
		while (*at == CONTROL('W') && kept && line.data[kept - 1] != ' ')
			kept--;
		buffer_truncate(&line, kept);
		buffer_add(&line, at, !is_control(*at));
	}
	return xstrdup(buffer_text(&line));
}

/* What is left for a device that passes over all but ASCII text. */
static char *filtered(const char *bytes, size_t length)
{
	OWNED(buffer) struct buffer line = { 0 };
	for (const char *at = bytes; at < bytes + length; at++)
		buffer_add(&line, at, !is_control(*at) && !(*at & 0x80));
	return xstrdup(buffer_text(&line));
}

/* For a device that starts afresh at any control code. None acts on what a key erases. */
static bool judge_fragments(struct passage *passage, const char *bytes, size_t length,
			    enum reading last)
{
	bool is_allowed = true;
	for (size_t start = 0, end = 0; start < length; start = ++end) {
		while (end < length && !is_control(bytes[end]))
			end++;
		OWNED(text) char *fragment = edited(bytes + start, end - start);
		if (end == length)
			is_allowed &= judge_line(passage, fragment, last);
		else if (!is_erasing_key(bytes[end]))
			is_allowed &= judge_line(passage, fragment, AS_A_PART);
	}
	return is_allowed;
}

static bool has_cursor_key(const char *bytes, size_t length)
{
	return memmem(bytes, length, "\033[", 2) || memmem(bytes, length, "\033O", 2);
}

/* Does a tab follow the start of a destructive or disabled command? */
static bool asks_for_completion(const char *line)
{
	line += strspn(line, " \t");
	const char *tab = strchr(line, '\t');
	OWNED(text) char *start = tab ? xasprintf("%.*s", (int)(tab - line), line) : NULL;
	for (size_t i = 0; start && i < TALK_BOOKS_MAX; i++) {
		if (rulebook_could_grow_restricted(talk.books[i], start))
			return !judge_knows(line);
	}
	return false;
}

static bool judge_keys(struct passage *passage, const char *bytes, size_t length, const char *line)
{
	if (has_cursor_key(bytes, length) && judge_has_restrictions())
		return judge_doubt(passage,
				   "A cursor key can bring back or edit a destructive command");
	return !asks_for_completion(line) ||
	       judge_doubt(passage, "A tab can complete this to a destructive command");
}

/* The bytes between two breaks, of which the first `old` have been sent before. */
static bool judge_run(struct passage *passage, const char *bytes, size_t length, size_t old,
		      bool has_ended)
{
	enum reading in_part = has_ended ? AS_A_PART : AS_UNFINISHED;
	enum reading possibly = has_ended ? AS_IT_MAY_READ : AS_UNFINISHED;
	OWNED(text) char *line = edited(bytes, length);
	OWNED(text) char *plain = filtered(bytes, length);
	bool is_allowed = judge_line(passage, line, has_ended ? AS_A_LINE : AS_UNFINISHED);
	if (strlen(line) != length) { /* It has control codes, which a profile may spell too. */
		OWNED(text) char *raw = xasprintf("%.*s", (int)length, bytes);
		is_allowed &= judge_unprofiled(passage);
		is_allowed &= judge_line(passage, raw, in_part);
		is_allowed &= judge_line(passage, plain, possibly);
		is_allowed &= judge_fragments(passage, bytes, length, possibly);
	} else if (strlen(plain) != length) {
		is_allowed &= judge_line(passage, plain, judge_knows(line) ? in_part : possibly);
	}
	/* It may have given up on what came before, though not between two keys. */
	bool is_one_key = !has_ended && length - old == 1;
	if (old && old < length && !is_one_key)
		is_allowed &= judge_fragments(passage, bytes + old, length - old, possibly);
	return judge_keys(passage, bytes, length, line) && is_allowed;
}

/* For a device that passes over a break that is not its own. Digits after one lengthen a number. */
static bool judge_joined(struct passage *passage, const char *bytes, size_t length, char first_new,
			 bool has_ended)
{
	OWNED(text) char *joined = filtered(bytes, length);
	enum reading once_ended = isdigit((unsigned char)first_new) ? AS_IT_MAY_READ : AS_A_PART;
	return judge_line(passage, joined, has_ended ? once_ended : AS_UNFINISHED);
}

static bool judge_stream(struct passage *passage, const struct buffer *stream, size_t old)
{
	const char *bytes = stream->data;
	bool is_allowed = true;
	bool is_blank = true;
	size_t line_start = 0;
	for (size_t start = 0, end = 0; start < stream->length; start = ++end) {
		while (end < stream->length && !is_break(bytes[end]))
			end++;
		bool has_ended = end < stream->length || needs_no_end();
		bool is_news = end >= old && end > start;
		if (is_news)
			is_allowed &= judge_run(passage, bytes + start, end - start,
						old > start ? old - start : 0, has_ended);
		if (is_news && start > line_start)
			is_allowed &= judge_joined(passage, bytes + line_start, end - line_start,
						   bytes[start], has_ended);
		if (end < stream->length && ends_own_line(bytes, end + 1))
			line_start = end + 1;
		is_blank &= !is_news;
	}
	return is_blank ? judge_unprofiled(passage) : is_allowed;
}

/* Does the device wait for the rest of a line? */
static bool is_line_open(void)
{
	return unfinished.length && !needs_no_end() &&
	       !is_break(unfinished.data[unfinished.length - 1]);
}

/* Nobody will end it, so it counts only while `next` could make more of it. */
static void drop_spent_line(const struct buffer *next)
{
	char first = *buffer_text(next);
	bool goes_on = isdigit((unsigned char)first) || (is_break(first) && !needs_no_end());
	if (!unfinished.length || is_line_open() || goes_on)
		return;
	OWNED(text) char *line = filtered(unfinished.data, unfinished.length);
	for (size_t i = 0; i < TALK_BOOKS_MAX; i++) {
		if (rulebook_could_grow(talk.books[i], line, NULL))
			return;
	}
	forget_line();
}

static bool judge_after_unfinished(struct passage *passage, const struct buffer *bytes)
{
	OWNED(buffer) struct buffer stream = { 0 };
	buffer_add(&stream, unfinished.data, unfinished.length);
	buffer_add(&stream, bytes->data, bytes->length);
	const struct port *port = console_port(&(struct error){ 0 });
	bool drops_top_bit = port && port->settings && get_int(port->settings, "data_bits") < 8;
	for (size_t i = 0; drops_top_bit && i < stream.length; i++)
		stream.data[i] &= 0x7f;
	return judge_stream(passage, &stream, unfinished.length);
}

/* Else a harmless command would seem to be refused for no reason. */
static void tell_of_unfinished(struct error *err)
{
	OWNED(text) char *line = filtered(unfinished.data, unfinished.length);
	OWNED(text) char *hint =
		xasprintf("This continues \"%.40s\", which was sent with no line end. Most "
			  "devices drop that at Ctrl-U (hex 15) and a line end, with confirm.",
			  line);
	fail(err, err->kind, hint, "%s", err->message);
}

bool gate_judge(struct passage *passage, const struct buffer *bytes)
{
	drop_spent_line(bytes);
	if (unfinished.length > UNFINISHED_MAX) {
		if (judge_has_restrictions() &&
		    !judge_doubt(passage, "The line has passed 64 KiB with no end"))
			return false;
		forget_line();
	}
	passage->is_own_read &= !is_line_open(); /* It would end somebody else's line. */
	if (judge_after_unfinished(passage, bytes))
		return true;
	if (is_line_open() && passage->err.kind != ERR_BUSY)
		tell_of_unfinished(&passage->err);
	return false;
}

bool gate_pass(struct passage *passage, const struct buffer *bytes, struct request *request)
{
	if (!gate_judge(passage, bytes))
		return false;
	int64_t wait_ms = passage->not_before_ms - clock_steady_ms();
	return wait_ms <= 0 || request_sleep(request, wait_ms, &passage->err);
}

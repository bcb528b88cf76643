#include "worker/micros/reply.h"

#include <string.h>

#include "config/micros/secrets.h"
#include "proto/text.h"
#include "worker/micros/lore.h"
#include "worker/micros/wire.h"

#define COST_MAX (26 * KIB)
#define COST_OF_LINE 12   /* Its quotes, indent and line ends in the client's JSON. */
#define COST_RESERVED KIB /* So that one long reply leaves room for the short ones after it. */
#define FAILURE_MAX 512
#define PROGRESS_LINES_MAX 10
#define PROGRESS_LENGTH_MAX 160

void reply_hide_secrets(struct buffer *lines, const struct secrecy *secrecy)
{
	OWNED(text) char *rest = secrets_hidden(buffer_text(lines), secrecy->passwords);
	buffer_consume(lines, lines->length);
	char *position;
	for (char *line = strtok_r(rest, "\n", &position); line;
	     line = strtok_r(NULL, "\n", &position)) {
		size_t label = secrecy->shows_stored_ones ? 0 : lore_match("precedes_secret", line);
		if (label)
			buffer_printf(lines, "%.*s " SECRET_STAND_IN "\n", (int)label, line);
		else
			buffer_printf(lines, "%s\n", line);
	}
}

static bool is_progress(const char *line)
{
	return starts_with(line, WIRE_PROGRESS) || starts_with(line, "~~~\n");
}

void reply_take_progress(struct buffer *lines, json_t *progress)
{
	OWNED(text) char *all = xstrdup(buffer_text(lines));
	buffer_consume(lines, lines->length);
	for (const char *line = all; *line; line = strchr(line, '\n') + 1) {
		size_t length = strcspn(line, "\n"), mark = strlen(WIRE_PROGRESS);
		if (!is_progress(line)) {
			buffer_add(lines, line, length + 1);
		} else if (progress && length > mark) {
			length = text_head_within(line + mark, length - mark, PROGRESS_LENGTH_MAX);
			json_array_append_new(progress, text_json(line + mark, length));
			if (json_array_size(progress) > PROGRESS_LINES_MAX)
				json_array_remove(progress, 0);
		}
	}
}

/* A function may print before it fails. Another module's error is only being quoted. */
static const char *find_core_error(const char *lines, const char *call)
{
	OWNED(text) char *start =
		xasprintf("\nCore error: LM_%.*s->", (int)strcspn(call, " "), call);
	const char *found = strstr(lines, start);
	return found ? found + 1 : NULL;
}

bool reply_check(const struct buffer *lines, const char *call, struct error *err)
{
	const char *line =
		(call ? find_core_error(buffer_text(lines), call) : NULL) ?: buffer_text(lines);
	int length = (int)text_head_within(line, strcspn(line, "\n"), FAILURE_MAX);
	OWNED(text) char *telling = xasprintf("%.*s", length, line);
	return !lore_match("failures", telling) ||
	       fail(err, ERR_COMMAND,
		    "`modules` lists the loaded modules, and `MODULE help` their functions.", "%s",
		    telling);
}

/* Each line is sent twice, in `replies` and in `output`. Returns whether all of it fitted. */
static bool add_line(struct replies *replies, json_t *list, const char *line, size_t length,
		     size_t limit)
{
	size_t spent = replies->cost + COST_OF_LINE;
	size_t kept = text_head_within(line, length, spent < limit ? (limit - spent) / 2 : 0);
	if (!kept)
		return false;
	replies->cost = spent + 2 * text_cost(line, kept);
	json_array_append_new(list, text_json(line, kept));
	size_t indent = json_array_size(list) == 1 ? strspn(line, " \t") : 0;
	if (indent < kept)
		buffer_printf(&replies->output, "%s%.*s", replies->output.length ? "\n" : "",
			      (int)(kept - indent), line + indent);
	return kept == length;
}

void replies_add(struct replies *replies, const struct buffer *lines)
{
	json_t *list = json_array();
	replies->lists = replies->lists ?: json_array();
	json_array_append_new(replies->lists, list);
	size_t limit = replies->omitted_lines ? COST_MAX : COST_MAX - COST_RESERVED;
	bool has_room = true;
	for (const char *line = buffer_text(lines); *line; line = strchr(line, '\n') + 1) {
		has_room = has_room && add_line(replies, list, line, strcspn(line, "\n"), limit);
		replies->omitted_lines += !has_room;
	}
}

json_t *replies_json(const struct replies *replies)
{
	json_t *json = json_pack("{so}", "replies", json_incref(replies->lists) ?: json_array());
	set_text(json, "output", buffer_text(&replies->output));
	if (replies->omitted_lines)
		set_int(json, "omitted_lines", (int64_t)replies->omitted_lines);
	return json;
}

void release_replies(struct replies *replies)
{
	release_json(&replies->lists);
	release_buffer(&replies->output);
}

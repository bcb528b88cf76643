#include "worker/profile/device_line.h"

#include <string.h>

#include "config/profile/argument.h"
#include "config/profile/python_regex.h"
#include "config/profile/template.h"
#include "config/profile/value.h"
#include "proto/text.h"
#include "worker/profile/exchange.h"
#include "worker/profile/interpret.h"
#include "worker/profile/talk.h"

#define NO_REPLY_WATCH_MS 100

static enum format format_of(const json_t *response)
{
	for (enum format format = FORMAT_TEXT; format <= FORMAT_JSON; format++) {
		if (same_text(get_text(response, "format"), format_name(format)))
			return format;
	}
	return FORMAT_TEXT;
}

static struct awaited awaited_for(struct entry *entry)
{
	const json_t *response = json_object_get(entry->json, "response");
	const json_t *timeout = json_object_get(response, "timeout_ms");
	enum format format = format_of(response);
	int64_t usual_ms =
		format == FORMAT_NONE ? NO_REPLY_WATCH_MS : talk_number("default_timeout_ms");
	bool has_own = json_number_value(timeout) > 0 ||
		       (json_is_number(timeout) && format == FORMAT_NONE);
	return (struct awaited){
		.format = format,
		.timeout_ms = has_own ? (int64_t)json_number_value(timeout) : usual_ms,
		.literal = get_text(response, "pattern"),
		.pattern = format == FORMAT_REGEX || format == FORMAT_LINES
				   ? entry_regex(entry, "pattern")
				   : NULL,
		.terminator = entry_regex(entry, "terminator"),
		.error_pattern = talk.active->error_pattern,
	};
}

static char *wrap_as_ndjson(const char *line, int64_t id)
{
	size_t length = strcspn(line, " \t");
	const char *rest = line + length + strspn(line + length, " \t");
	OWNED(json) json_t *request =
		json_pack("{ss% ss*}", "cmd", line, length, "args", *rest ? rest : NULL);
	set_int(request, talk_text("id_field"), id);
	OWNED(buffer) struct buffer text = { 0 };
	buffer_add_json(&text, request);
	return xstrdup(text.data);
}

static int64_t next_id(void)
{
	int64_t id = talk_number("last_id") % 1000000000 + 1;
	talk_set("last_id", json_integer(id));
	return id;
}

static bool run_profiled(struct run *run, struct entry *entry, const char *line)
{
	if (!json_is_object(json_object_get(entry->json, "response")))
		return exchange_send_command(run, line);
	struct awaited awaited = awaited_for(entry);
	bool is_ndjson =
		same_text(talk_text("protocol"), "ndjson") && awaited.format != FORMAT_NONE;
	awaited.id = is_ndjson ? next_id() : 0;
	OWNED(text) char *wrapped = is_ndjson ? wrap_as_ndjson(line, awaited.id) : NULL;
	OWNED(reply) struct reply reply;
	return exchange_run(run, wrapped ?: line, &awaited, false, &reply) &&
	       (run->is_rehearsal || interpret_reply(run, entry, &reply));
}

bool device_line_ask(struct run *run, const char *line, int64_t timeout_ms)
{
	const char *pattern = talk_text("request_err_pattern");
	OWNED(regex) struct regex *errors =
		pattern && *pattern
			? python_regex_compile(pattern, false, "request_err_pattern", &run->err)
			: NULL;
	struct awaited awaited = { .timeout_ms = timeout_ms,
				   .keeps_echo = talk_flag("is_termapy") &&
						 !talk_flag("strip_echo") &&
						 talk_flag("request_mode") };
	OWNED(reply) struct reply reply;
	return exchange_run(run, line, &awaited, false, &reply) &&
	       (run->is_rehearsal || interpret_request(run, &reply, errors));
}

static bool run_unprofiled(struct run *run, const char *line)
{
	if (!talk_flag("request_mode") && !run->wants_reply)
		return exchange_send(run, line);
	return device_line_ask(run, line, talk_number("default_timeout_ms"));
}

/* The caller's arguments as texts, which is how the gate will see them. */
static bool add_texts(struct run *run, const struct entry *entry, const json_t *arguments,
		      json_t *texts)
{
	const char *name;
	json_t *value;
	json_object_foreach((json_t *)arguments, name, value) {
		if (!entry_argument(entry, name) && !entry_spec(entry, name))
			return fail(&run->err, ERR_ARGUMENT,
				    "discover_commands shows what it takes.",
				    "Command '%s' has no argument '%s'", entry->name, name);
		if (json_is_object(value) || json_is_array(value))
			return run_fail(run, "Argument '%s' must be a text, a number or a boolean",
					name);
		OWNED(text) char *text = argument_text(entry_argument(entry, name), value);
		if (text && (strpbrk(text, "\r\n") || strlen(text) < json_string_length(value)))
			return run_fail(run, "Argument '%s' must not hold a line end or a NUL",
					name);
		if (text)
			set_text(texts, name, text);
	}
	return true;
}

/* The places of its arguments, in order: each has a `name`, but for a template's plain text. */
static const json_t *slots_of(const struct entry *entry)
{
	return entry->pieces ?: json_object_get(entry->json, "typed_args");
}

/* No slot before a filled one can be left to the device, nor a default before plain text. */
static bool fill_gaps(struct run *run, const struct entry *entry, json_t *texts)
{
	bool precedes_filled = false;
	bool precedes_text = false;
	for (size_t i = json_array_size(slots_of(entry)); i--;) {
		const char *name = get_text(json_array_get(slots_of(entry), i), "name");
		if (!name) {
			const char *text =
				json_string_value(json_array_get(slots_of(entry), i)) ?: "";
			precedes_text |= text[strspn(text, " \t,;:=")] != '\0';
			continue;
		}
		const json_t *argument = entry_argument(entry, name);
		const json_t *fallback = json_object_get(argument, "default");
		bool is_needed = precedes_filled || !argument;
		if (!get_text(texts, name) && fallback &&
		    (is_needed || precedes_text || get_flag(argument, "required"))) {
			OWNED(text) char *text = argument_text(argument, fallback);
			if (text)
				set_text(texts, name, text);
		}
		if (get_text(texts, name))
			precedes_filled = true;
		else if (is_needed)
			return run_fail(run, "Bad argument '%s' for '%s': it is required", name,
					entry->name);
	}
	return true;
}

/* NULL if the text is no number and no boolean. */
static json_t *number_in(const char *text)
{
	json_t *number = value_coerce(text, starts_with(text, "0x") ? "hex" : "int");
	return number ?: value_coerce(text, "float") ?: value_coerce(text, "bool");
}

/* Without a format spec a value goes out as it was given, so that "0x1F" stays so. */
static void keep_spellings(const struct entry *entry, const json_t *texts, json_t *values)
{
	size_t index;
	json_t *piece;
	json_array_foreach(entry->pieces, index, piece) {
		const char *name = get_text(piece, "name");
		const char *spec = get_text(piece, "spec") ?: "";
		json_t *text = json_object_get(texts, name);
		if (!text)
			continue;
		if (!*spec)
			json_object_set(values, name, text);
		else if (strchr("bdeEfFgGnoxX%", spec[strlen(spec) - 1]) && get_text(values, name))
			json_object_set_new(values, name, number_in(json_string_value(text)));
	}
}

/* A format may round a number to one beyond its limits. */
static bool judge_rounding(struct run *run, const struct entry *entry, const json_t *values)
{
	const json_t *types = json_object_get(talk.active->profile, "types");
	size_t index;
	json_t *piece;
	json_array_foreach(entry->pieces, index, piece) {
		const char *name = get_text(piece, "name");
		const char *spec = get_text(piece, "spec");
		const json_t *argument = name ? entry_argument(entry, name) : NULL;
		OWNED(buffer) struct buffer text = { 0 };
		if (!argument || !json_is_real(json_object_get(values, name)) ||
		    !value_format(&text, json_object_get(values, name), spec, &run->err))
			continue;
		OWNED(json) json_t *sent =
			argument_check_written(argument, types, text.data, spec, &run->err);
		if (!sent)
			return run_fail(run, "Bad argument '%s' for '%s', once it is rounded: %s",
					name, entry->name, run->err.message);
	}
	return true;
}

static bool render(struct run *run, const struct entry *entry, json_t *texts, struct buffer *out)
{
	OWNED(passage) struct passage passage = { 0 };
	if (!fill_gaps(run, entry, texts))
		return false;
	OWNED(json) json_t *values = judge_arguments(&passage, talk.active, entry, texts, false);
	if (!values) {
		/* That it is disabled or destructive is the first thing to know of it. */
		OWNED(passage) struct passage tier = { .is_confirmed = run->is_confirmed };
		bool is_open = judge_line(&tier, entry->name, AS_A_PART);
		judge_make_final(&tier, &passage.err);
		return run_refuse(run, is_open ? &passage : &tier);
	}
	if (entry->pieces) {
		keep_spellings(entry, texts, values);
		return judge_rounding(run, entry, values) &&
		       template_render(out, entry->pieces, values, &run->err);
	}
	buffer_add_text(out, entry->name);
	size_t index;
	json_t *argument;
	json_array_foreach(json_object_get(entry->json, "typed_args"), index, argument) {
		if (get_text(texts, get_text(argument, "name")))
			buffer_printf(out, " %s", get_text(texts, get_text(argument, "name")));
	}
	return true;
}

/* Its own tier counts, even if what it renders to should read as another command. */
static bool run_named(struct run *run, struct entry *entry, json_t *texts)
{
	OWNED(buffer) struct buffer line = { 0 };
	OWNED(passage) struct passage tier = { .is_confirmed = run->is_confirmed };
	if (!render(run, entry, texts, &line))
		return false;
	if (!judge_line(&tier, entry->name, AS_A_PART))
		return run_refuse(run, &tier);
	OWNED(text) char *trimmed = text_trimmed(buffer_text(&line));
	run->rendering = (struct rendering){ entry->pieces ? entry : NULL, trimmed };
	bool succeeded = run_profiled(run, entry, buffer_text(&line));
	run->rendering = (struct rendering){ 0 };
	return succeeded;
}

/* Each line would have its own reply. */
static bool refuse_lines(struct run *run, const char *text)
{
	bool was_rehearsal = run->is_rehearsal;
	run->is_rehearsal = true;
	bool would_pass = exchange_send(run, text);
	run->is_rehearsal = was_rehearsal;
	run->is_confirmable = false;
	return would_pass && fail(&run->err, ERR_ARGUMENT, "Call once for each line, or use /run.",
				  "A command must be one line");
}

/* In request mode, {"cmd": "..."} stands for that line. */
static char *unwrapped(const char *line)
{
	OWNED(json) json_t *request =
		talk_flag("request_mode") && line[0] == '{' ? json_loads(line, 0, NULL) : NULL;
	return text_trimmed(json_object_size(request) == 1 ? get_text(request, "cmd") ?: line
							   : line);
}

/* The line uses the profile's name for a command that the device knows by another spelling. */
static bool is_only_a_name(const struct match *match)
{
	const struct entry *entry = match->entry;
	if (!entry->stem)
		return false;
	return strcasecmp(entry->stem, entry->name) == 0 ? match->lacks_separator
							 : match->by_name && match->is_whole;
}

bool device_line_check(struct run *run, const char *line)
{
	return !starts_with(line + strspn(line, " \t"), talk_text("cmd_prefix")) ||
	       fail(&run->err, ERR_ARGUMENT, "Give it as the command itself, or send it with /raw.",
		    "A slash command cannot stand in for a line to the device");
}

bool device_line_run(struct run *run, const char *written, const json_t *arguments)
{
	OWNED(text) char *line = unwrapped(written);
	if (strpbrk(line, "\r\n"))
		return refuse_lines(run, line);
	if (!device_line_check(run, line))
		return false;
	OWNED(match) struct match match = rulebook_match(talk.active, line);
	struct entry *entry = match.entry;
	bool has_arguments = json_object_size(arguments);
	bool has_typed_values = json_object_size(match.values);
	if (has_arguments && (!entry || (has_typed_values && !match.by_name)))
		return fail(&run->err, ERR_ARGUMENT, "discover_commands lists their names.",
			    "Arguments need the name of a profile's command, which '%s' is not",
			    line);
	if (!entry || !(match.is_whole || match.is_apart || has_typed_values))
		return run_unprofiled(run, line);
	if (!has_arguments && !is_only_a_name(&match))
		return run_profiled(run, entry, line);
	return add_texts(run, entry, arguments, match.values) &&
	       run_named(run, entry, match.values);
}

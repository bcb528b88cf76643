/* boardmux call: one tool call, as an agent would make it. */
#include <string.h>

#include "supervisor/cli/arguments.h"
#include "supervisor/cli/session.h"
#include "supervisor/cli/terminal.h"

#define TOOLS_HINT "`boardmux call help` lists the tools."

static void list_tools(FILE *stream, const json_t *tools)
{
	terminal_print(stream, PLAIN, "Usage: boardmux call TOOL [JSON or KEY=VALUE...]\n\n");
	size_t index;
	json_t *tool;
	json_array_foreach(tools, index, tool) {
		const char *doc = get_text(tool, "description") ?: "";
		size_t length =
			strstr(doc, ". ") ? (size_t)(strstr(doc, ". ") + 1 - doc) : strlen(doc);
		terminal_print(stream, BOLD, "  %-20s", get_text(tool, "name"));
		terminal_print(stream, PLAIN, " %.*s\n", (int)length, doc);
	}
	terminal_print(stream, PLAIN, "\n`boardmux call help TOOL` explains one.\n");
}

static void explain_tool(const json_t *tool)
{
	const json_t *schema = json_object_get(tool, "inputSchema");
	terminal_print(stdout, PLAIN, "Usage: boardmux call %s [JSON or KEY=VALUE...]\n\n%s\n\n",
		       get_text(tool, "name"), get_text(tool, "description"));
	const char *key;
	json_t *property;
	json_object_foreach(json_object_get(schema, "properties"), key, property) {
		OWNED(text) char *choices = terminal_quote(json_object_get(property, "enum"));
		terminal_print(stdout, BOLD, "  %-16s", key);
		terminal_print(stdout, PLAIN, " %-8s %s", get_text(property, "type") ?: "JSON",
			       get_text(property, "description") ?: "");
		if (*choices)
			terminal_print(stdout, PLAIN, " One of: %s.", choices);
		if (get_int(property, "default"))
			terminal_print(stdout, FAINT, " Default: %lld.",
				       (long long)get_int(property, "default"));
		bool is_required = array_has_text(json_object_get(schema, "required"), key);
		terminal_print(stdout, WARNING, "%s\n", is_required ? " Required." : "");
	}
}

static int help(json_t *tools, const struct options *options)
{
	const char *name = options->word_count > 1 ? options->words[1] : NULL;
	json_t *subject = name ? find_item(tools, "name", name) : tools;
	struct error err;
	if (!subject) {
		fail(&err, ERR_ARGUMENT, TOOLS_HINT, "unknown tool: %s", name);
		return complain_of(&err);
	}
	if (!options->word_count)
		list_tools(stderr, tools);
	else if (options->json)
		terminal_print_json(json_incref(subject));
	else if (name)
		explain_tool(subject);
	else
		list_tools(stdout, tools);
	return options->word_count ? EXIT_OK : EXIT_USAGE;
}

static void on_progress(struct session *session, const char *message)
{
	terminal_progress("%s", message);
}

/* NULL with `*signal` set if the call was cancelled. */
static json_t *await_result(struct session *session, int64_t id, int *signal, struct error *err)
{
	session->has_news = false;
	while (!(*signal = session_await_news(session))) {
		OWNED(json) json_t *message = session_receive(session, err);
		if (!message)
			return NULL;
		if (session_answers(session, message, id))
			return session_result_of(message, err);
	}
	session_cancel(session, id);
	fail(err, ERR_CANCELLED, "A flash that had begun goes on.", "the call was cancelled");
	return NULL;
}

static void print_reply(json_t *reply, bool as_json)
{
	const char *text = json_string_value(reply);
	if (text && !as_json)
		terminal_print(stdout, PLAIN, "%s%s", text,
			       *text && text[strlen(text) - 1] != '\n' ? "\n" : "");
	else
		terminal_print_json(json_incref(reply));
}

static int report(const json_t *result, const struct options *options)
{
	OWNED(json) json_t *reply = session_reply_of(result);
	terminal_progress_end();
	print_reply(reply, options->json);
	if (!get_flag(result, "isError"))
		return EXIT_OK;
	struct error err;
	session_reply_error(reply, &err);
	/* Also on stderr, or a script that keeps the reply would fail in silence. */
	fflush(stdout);
	return complain_of(&err);
}

static int call(struct session *session, const json_t *tools, const struct options *options)
{
	struct error err;
	const json_t *tool = find_item(tools, "name", options->words[0]);
	json_t *arguments = arguments_parse(options->words + 1, options->word_count - 1,
					    json_object_get(tool, "inputSchema"), &err);
	if (!arguments)
		return complain_of(&err);
	session_catch_signals();
	session->progressed = on_progress;
	int64_t id = session_start_call(session, options->words[0], arguments);
	int signal;
	OWNED(json) json_t *result = await_result(session, id, &signal, &err);
	if (result)
		return report(result, options);
	if (!tool && err.kind == ERR_ARGUMENT)
		fail(&err, ERR_ARGUMENT, TOOLS_HINT, "unknown tool: %s", options->words[0]);
	int status = complain_of(&err);
	return signal ? 128 + signal : status;
}

int call_main(const struct options *options)
{
	struct error err;
	OWNED(session) struct session session;
	OWNED(json) json_t *listed = session_open(&session, options, &err)
					     ? session_request(&session, "tools/list", NULL, &err)
					     : NULL;
	if (!listed)
		return complain_of(&err);
	json_t *tools = json_object_get(listed, "tools");
	if (!options->word_count || same_text(options->words[0], "help"))
		return help(tools, options);
	return call(&session, tools, options);
}

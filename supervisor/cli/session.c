#include "supervisor/cli/session.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/file.h"
#include "supervisor/cli/reach.h"
#include "supervisor/mcp/rpc.h"

#define READ_SIZE (64 * KIB)

static int signals = -1;

/* If that fails, reading tells why. */
static void send_message(struct session *session, json_t *message)
{
	OWNED(buffer) struct buffer line = { 0 };
	buffer_add_json(&line, message);
	buffer_add_text(&line, "\n");
	json_decref(message);
	file_write_all(session->fd, line.data, line.length);
}

static int64_t send_request(struct session *session, const char *method, json_t *params)
{
	send_message(session,
		     json_pack("{ss sI ss so*}", "jsonrpc", "2.0", "id",
			       (json_int_t)++session->last_id, "method", method, "params", params));
	return session->last_id;
}

static void notify(struct session *session, const char *method, json_t *params)
{
	send_message(session, json_pack("{ss ss so*}", "jsonrpc", "2.0", "method", method, "params",
					params));
}

bool session_has_message(const struct session *session)
{
	return strchr(buffer_text(&session->inbox), '\n');
}

static bool read_more(struct session *session, struct error *err)
{
	if (session->patience_ms &&
	    poll(&(struct pollfd){ session->fd, POLLIN, 0 }, 1, session->patience_ms) == 0)
		return fail(err, ERR_TIMEOUT, "It may be suspended; if so, continue or kill it.",
			    "the supervisor does not answer");
	ssize_t got = TEMP_FAILURE_RETRY(
		read(session->fd, buffer_reserve(&session->inbox, READ_SIZE), READ_SIZE));
	if (got <= 0)
		return fail(err, ERR_NO_SUPERVISOR, "Any flash that had begun goes on.",
			    "the supervisor has gone");
	buffer_commit(&session->inbox, got);
	return true;
}

json_t *session_receive(struct session *session, struct error *err)
{
	struct buffer *inbox = &session->inbox;
	while (!session_has_message(session)) {
		if (!read_more(session, err))
			return NULL;
	}
	size_t length = strcspn(inbox->data, "\n");
	json_t *message = json_loadb(inbox->data, length, JSON_ALLOW_NUL, NULL);
	if (!message)
		fail(err, ERR_INTERNAL, "A login script there must print nothing.",
		     "that is not boardmux speaking: %.*s", length < 80 ? (int)length : 80,
		     inbox->data);
	buffer_consume(inbox, length + 1);
	return message;
}

void session_drain(struct session *session, struct error *why)
{
	for (json_t *message; (message = session_receive(session, why));)
		json_decref(message);
}

json_t *session_result_of(const json_t *message, struct error *err)
{
	const json_t *error = json_object_get(message, "error");
	fail(err, get_int(error, "code") == RPC_INVALID_PARAMS ? ERR_ARGUMENT : ERR_INTERNAL, "",
	     "%s", get_text(error, "message") ?: "the supervisor sent no result");
	return json_incref(json_object_get(message, "result"));
}

bool session_answers(struct session *session, const json_t *message, int64_t id)
{
	if (session->progressed && same_text(get_text(message, "method"), "notifications/progress"))
		session->progressed(session,
				    get_text(json_object_get(message, "params"), "message") ?: "");
	return get_int(message, "id") == id ||
	       (json_object_get(message, "error") && !get_int(message, "id"));
}

static json_t *await_result(struct session *session, int64_t id, struct error *err)
{
	for (;;) {
		OWNED(json) json_t *message = session_receive(session, err);
		if (!message)
			return NULL;
		session->has_news |= !json_object_get(message, "id");
		if (session_answers(session, message, id))
			return session_result_of(message, err);
	}
}

json_t *session_request(struct session *session, const char *method, json_t *params,
			struct error *err)
{
	return await_result(session, send_request(session, method, params), err);
}

json_t *session_reply_of(const json_t *result)
{
	json_t *text =
		json_object_get(json_array_get(json_object_get(result, "content"), 0), "text");
	if (!json_is_string(text))
		return NULL;
	return json_loadb(json_string_value(text), json_string_length(text), JSON_ALLOW_NUL, NULL)
		       ?: json_incref(text);
}

int64_t session_start_call(struct session *session, const char *tool, json_t *arguments)
{
	json_t *params = json_pack("{ss so*}", "name", tool, "arguments", arguments);
	if (session->progressed)
		json_object_set_new(params, "_meta", json_pack("{si}", "progressToken", 1));
	return send_request(session, "tools/call", params);
}

void session_cancel(struct session *session, int64_t id)
{
	notify(session, "notifications/cancelled", json_pack("{sI}", "requestId", (json_int_t)id));
}

json_t *session_call(struct session *session, const char *tool, json_t *arguments,
		     struct error *err)
{
	OWNED(json) json_t *result =
		await_result(session, session_start_call(session, tool, arguments), err);
	return session_reply_of(result);
}

/* run_command's envelope has a plain message, and a type only if the call itself was at fault. */
static bool typed_reply_error(const json_t *reply, struct error *err)
{
	const char *type = get_text(json_object_get(reply, "data"), "error_type");
	const json_t *output = json_object_get(reply, "output_lines");
	const char *hint = get_text(json_array_get(output, json_array_size(output) - 1), "text");
	return fail(err, error_kind_of(type), type && hint ? hint : "", "%s",
		    get_text(reply, "error"));
}

bool session_reply_error(const json_t *reply, struct error *err)
{
	const json_t *error = json_object_get(reply, "error");
	if (json_is_string(error))
		return typed_reply_error(reply, err);
	return fail(err, error_kind_of(get_text(error, "type")), get_text(error, "hint") ?: "",
		    "%s", get_text(error, "message") ?: "the call failed");
}

json_t *session_data_of(const json_t *result, struct error *err)
{
	OWNED(json) json_t *reply = session_reply_of(result);
	if (!reply || (!get_flag(reply, "ok") && !session_reply_error(reply, err)))
		return NULL;
	return json_incref(json_object_get(reply, "data"));
}

json_t *session_data(struct session *session, const char *tool, json_t *arguments,
		     struct error *err)
{
	OWNED(json) json_t *result =
		await_result(session, session_start_call(session, tool, arguments), err);
	return session_data_of(result, err);
}

bool session_open(struct session *session, const struct options *options, struct error *err)
{
	if (!reach_supervisor(session, options, REACH_MAY_START, err))
		return false;
	reach_warn_of_mismatch(session);
	OWNED(json) json_t *greeting = session_request(
		session, "initialize",
		json_pack("{ss s{} s{ss+ ss}}", "protocolVersion",
			  revision_name(REVISION_LATEST_LEGACY), "capabilities", "clientInfo",
			  "name", "boardmux ", options->subcommand, "version", BOARDMUX_VERSION),
		err);
	if (greeting)
		notify(session, "notifications/initialized", NULL);
	return greeting;
}

void release_session(struct session *session)
{
	release_fd(&session->fd);
	release_buffer(&session->inbox);
	release_json(&session->welcome);
	if (session->helper > 0)
		TEMP_FAILURE_RETRY(waitpid(session->helper, NULL, 0));
	session->helper = 0;
}

void session_catch_signals(void)
{
	static const int numbers[] = { SIGINT, SIGQUIT, SIGTERM, SIGHUP };
	sigset_t caught;
	sigemptyset(&caught);
	for (size_t i = 0; i < COUNT(numbers); i++) {
		struct sigaction current;
		sigaction(numbers[i], NULL, &current);
		bool is_under_nohup = numbers[i] == SIGHUP && current.sa_handler == SIG_IGN;
		if (!is_under_nohup)
			sigaddset(&caught, numbers[i]);
	}
	sigprocmask(SIG_BLOCK, &caught, NULL);
	signals = signalfd(-1, &caught, SFD_NONBLOCK | SFD_CLOEXEC);
}

bool session_has_signal(void)
{
	return poll(&(struct pollfd){ signals, POLLIN, 0 }, 1, 0) > 0;
}

int session_await_news(struct session *session)
{
	struct pollfd sources[] = { { signals, POLLIN, 0 }, { session->fd, POLLIN, 0 } };
	if (!session->has_news && !session->inbox.length)
		poll(sources, COUNT(sources), -1);
	session->has_news = false;
	struct signalfd_siginfo caught;
	return read(signals, &caught, sizeof(caught)) > 0 ? (int)caught.ssi_signo : 0;
}

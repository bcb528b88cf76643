/* The input is what an MCP client sends to a supervisor that has no devices. */
#include <sys/socket.h>
#include <unistd.h>

#include "proto/clock.h"
#include "supervisor/cli/supervise.h"
#include "supervisor/fleet/reload.h"
#include "supervisor/mcp/client.h"
#include "tests/fuzz/fuzz.h"

#define CONFIG "{\"devices\":[]}"
#define READ_SIZE (64 * KIB)
#define LAST_TURNS 8

static bool is_connected;

static void on_gone(void)
{
	is_connected = false;
}

static void start_supervisor(void)
{
	static const struct options options = { .config = SCRATCH "/devices.json",
						.state_dir = SCRATCH "/state" };
	static const struct supervision how = { .journal = JOURNAL_SILENT };
	static bool has_started;
	if (has_started)
		return;
	has_started = true;
	input_save(options.config, CONFIG, strlen(CONFIG));
	supervise_begin(&options, &how);
	assert(!reload_has_only_failed());
}

static void turn(int socket, struct buffer *heard)
{
	ev_run(EV_DEFAULT, EVRUN_NOWAIT);
	for (ssize_t got; (got = read(socket, buffer_reserve(heard, READ_SIZE), READ_SIZE)) > 0;)
		buffer_commit(heard, got);
}

static void check_message(const json_t *message)
{
	const json_t *error = json_object_get(message, "error");
	const json_t *result = json_object_get(message, "result");
	assert(same_text(get_text(message, "jsonrpc"), "2.0"));
	assert(!!error + !!result + !!get_text(message, "method") == 1);
	assert(!error || (get_int(error, "code") && get_text(error, "message")));
	assert(!result || (json_is_object(result) && json_object_get(message, "id")));
}

static void check_lines(const struct buffer *heard)
{
	for (size_t at = 0; at < heard->length;) {
		const char *line = heard->data + at;
		const char *end = memchr(line, '\n', heard->length - at);
		if (!end)
			return; /* The client was dropped while it was behind. */
		OWNED(json) json_t *json = json_loadb(line, end - line, JSON_ALLOW_NUL, NULL);
		assert(json);
		if (json_is_object(json) && !get_text(json, "event"))
			check_message(json);
		for (size_t i = 0; i < json_array_size(json); i++)
			check_message(json_array_get(json, i));
		at += end + 1 - line;
	}
}

FUZZ_TARGET(rpc)
{
	start_supervisor();
	int ends[2];
	assert(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
	OWNED(fd) int socket = ends[0];
	OWNED(origin) struct origin *origin = origin_new(geteuid(), getpid());
	client_add(ends[1], ends[1], origin, on_gone);
	is_connected = true;

	OWNED(buffer) struct buffer heard = { 0 };
	for (size_t at = 0; at < length && is_connected;) {
		ssize_t sent = write(socket, bytes + at, input_piece_size(length - at));
		at += sent > 0 ? sent : 0;
		turn(socket, &heard);
	}
	shutdown(socket, SHUT_WR);
	for (int i = 0; i < LAST_TURNS && is_connected; i++)
		turn(socket, &heard);
	clients_drop_all();
	check_lines(&heard);
}

#include "supervisor/cli/demo_relays.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "config/esp32.h"
#include "proto/file.h"
#include "supervisor/cli/session.h"
#include "supervisor/cli/terminal.h"
#include "supervisor/fleet/install.h"

#define TOKEN "demo-token"

struct simulator {
	pid_t pid;
	char url[64];
};

static void release_simulator(struct simulator *simulator)
{
	if (simulator->pid > 0 && kill(simulator->pid, SIGKILL) == 0)
		TEMP_FAILURE_RETRY(waitpid(simulator->pid, NULL, 0));
}

/* It prints its URL, in one write, once it listens. */
static bool start(struct simulator *simulator, struct error *err)
{
	OWNED(text) char *program = install_program("boardmux-relay-sim");
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return fail(err, ERR_INTERNAL, "", "cannot start %s: %m", program);
	OWNED(fd) int output = ends[0];
	if ((simulator->pid = fork()) == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		dup2(ends[1], STDOUT_FILENO);
		setenv(ESP32_TOKEN_VARIABLE, TOKEN, true);
		execl(program, program, NULL);
		_exit(EXIT_FAILURE);
	}
	close(ends[1]);
	if (TEMP_FAILURE_RETRY(read(output, simulator->url, sizeof(simulator->url) - 1)) <= 0)
		return fail(err, ERR_COMMAND, "Install boardmux whole.", "%s did not start",
			    program);
	simulator->url[strcspn(simulator->url, "\n")] = '\0';
	return true;
}

/* Returns the board's object. */
static json_t *call(struct session *session, const char *tool, json_t *arguments, struct error *err)
{
	set_text(arguments, "device_id", "relays");
	OWNED(json) json_t *reply = session_call(session, tool, arguments, err);
	if (json_is_string(reply))
		fail(err, ERR_COMMAND, "", "%s", json_string_value(reply));
	return json_is_object(reply) ? TAKE(reply) : NULL;
}

static bool switch_pump(struct session *session, struct error *err)
{
	terminal_print(stdout, BOLD, "\n> esp32_set_relay relay=1 state=on\n\n");
	OWNED(json) json_t *relay = call(session, "esp32_set_relay",
					 json_pack("{si ss}", "relay", 1, "state", "on"), err);
	if (!relay)
		return false;
	terminal_print(stdout, GOOD, "  %s, on GPIO %d, is %s\n", get_text(relay, "name"),
		       (int)get_int(relay, "pin"), get_text(relay, "state"));
	return true;
}

bool demo_relays(const char *scratch, struct error *err)
{
	OWNED(simulator) struct simulator simulator = { 0 };
	if (!start(&simulator, err))
		return false;
	terminal_print(stdout, PLAIN,
		       "\nThe pump hangs on an ESP32 relay board, simulated at %s.\n",
		       simulator.url);
	OWNED(text) char *config = xasprintf("%s/relays.json", scratch);
	OWNED(text) char *state = xasprintf("%s/state", scratch);
	OWNED(json) json_t *document =
		json_pack("{s[{ss s{ss ss}}]}", "devices", "device_id", "relays", "esp32", "url",
			  simulator.url, "token", TOKEN);
	if (!file_save_json(config, document))
		return fail(err, ERR_STORAGE, "", "cannot write %s: %m", config);
	struct options options = {
		.config = config, .state_dir = state, .standalone = true, .subcommand = "demo"
	};
	OWNED(session) struct session session;
	return session_open(&session, &options, err) && switch_pump(&session, err);
}

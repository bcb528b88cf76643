/* boardmux: the supervisor and its command line. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "supervisor/cli/options.h"
#include "supervisor/cli/terminal.h"

#define COMMON " config state-dir socket lease json help version "
#define TERMAPY " termapy cfg-dir "
#define REMOTE " host "
#define NETWORK " micros esp32 url token timeout "

static const struct subcommand {
	const char *name, *usage, *summary;
	int least_words, most_words;
	const char *options; /* Beyond the common ones. */
	int (*run)(const struct options *options);
	const char *details;
} subcommands[] = {
	/* clang-format off */
	{ "serve", "", "Speak MCP on stdin and stdout", 0, 0, REMOTE NETWORK "verbose standalone ",
	  serve_main,
	  "All that use one config share one supervisor, which starts when it is first needed." },
	{ "run", "DEVICE ACTION", "Build, flash, reset or deploy, with live output", 2, 2,
	  REMOTE "standalone image elf ", run_main,
	  "ACTION is build, flash, reset or deploy. DEVICE may be tag:NAME, which waits for any free\n"
	  "board. Ctrl-C ends a build, but never cuts a flash short." },
	{ "console", "DEVICE", "Open a live terminal, beside any agent", 1, 1,
	  REMOTE "standalone lines timestamps read-only ", console_main,
	  "Keys go to the board, Ctrl-C too. Ctrl-T q or Ctrl-] quits, and Ctrl-T ? lists the other\n"
	  "keys. Crashes are decoded as they happen. It starts with the last 20 lines." },
	{ "ui", "", "Serve the web page, and MCP over HTTP at /mcp", 0, 0,
	  NETWORK "listen cert key ", ui_main,
	  "It listens on 127.0.0.1:3333, and prints a URL that logs a browser in. The token is\n"
	  "BOARDMUX_UI_TOKEN, or else generated. Off loopback it speaks only HTTPS." },
	{ "lend", "DEVICE -- COMMAND...", "Free the port, run your own command, take it back", 2,
	  INT32_MAX, " standalone ", lend_main,
	  "{port}, {baudrate}, {usb_serial} and {device_id} are replaced in its arguments, and\n"
	  "BOARDMUX_PORT is set. It runs outside the sandbox, and its exit status is passed on." },
	{ "status", "", "Show each device, its state and any lease", 0, 0, REMOTE NETWORK "standalone ",
	  status_main, "It touches no board. --json prints the reply of list_devices." },
	{ "call", "TOOL [KEY=VALUE...]", "Call one tool, and print its reply", 0, INT32_MAX,
	  REMOTE NETWORK "standalone ", call_main,
	  "`boardmux call help` lists the tools, and `boardmux call help TOOL` explains one.\n"
	  "Arguments are KEY=VALUE, a JSON object, or - to read one from stdin. For a list, use\n"
	  "commas, repeat the key, or write JSON. Ctrl-C cancels the call." },
	{ "stop", "", "Stop the supervisor, once any flash is over", 0, 0, REMOTE NETWORK, stop_main,
	  "Only root, or the user that it runs as, may do so." },
	{ "daemon", "", "Run as a service, in the foreground", 0, 0, NETWORK "on-demand ", daemon_main,
	  "It listens on --socket, or on the sockets that systemd passes, and captures every serial\n"
	  "device from its start. SIGHUP reloads the config." },
	{ "connect", "", "Join stdin and stdout to a running service", 0, 0, REMOTE, connect_main,
	  "`ssh HOST boardmux connect` is an MCP server for the boards of that host." },
	{ "check", "[FILE]", "Validate the config, and show what each command may touch", 0, 1,
	  NETWORK "accept schema ", check_main,
	  "FILE may also be a profile or a termapy .cfg. It starts no command, and opens no port." },
	{ "doctor", "", "Find set-up problems, and print the fix for each", 0, 0, NETWORK, doctor_main,
	  "It opens no port, and starts no supervisor. The exit status is 1 if there are\n"
	  "problems, and 2 if the config is broken." },
	{ "init", "[DIR]", "Write a config from the attached boards and the project", 0, 1, "",
	  init_main,
	  "The project is in DIR, or here. It writes --config, or else ./config/devices.json, and\n"
	  "never overwrites a file or opens a port." },
	{ "demo", "[DIR]", "Find and fix a crash on an emulated board", 0, 1, " ui listen ", demo_main,
	  "With DIR, the project is kept there." },
	/* clang-format on */
};

static void print_help(FILE *stream)
{
	fputs("boardmux gives AI agents and people safe, shared control of embedded boards.\n\n"
	      "Usage: boardmux COMMAND [OPTIONS]\n\n",
	      stream);
	for (size_t i = 0; i < COUNT(subcommands); i++) {
		OWNED(text) char *form =
			xasprintf("%s %s", subcommands[i].name, subcommands[i].usage);
		fprintf(stream, "  %-27s%s\n", form, subcommands[i].summary);
	}
	fputs("\nOptions, anywhere on the line:\n", stream);
	options_print_help(stream, COMMON TERMAPY REMOTE);
	fputs("\nExit status: 0 success, 1 the operation failed, 2 wrong usage or config.\n",
	      stream);
}

/* The demo brings its own boards. */
static const char *common_to(const struct subcommand *command)
{
	return command->run == demo_main ? COMMON : COMMON TERMAPY;
}

static void explain(const struct subcommand *command)
{
	printf("Usage: boardmux %s [OPTIONS]%s%s\n\n%s.\n%s\n\nOptions:\n", command->name,
	       *command->usage ? " " : "", command->usage, command->summary, command->details);
	options_print_help(stdout, command->options);
	options_print_help(stdout, common_to(command));
}

/* Otherwise a socket or a log could land on a closed stderr, and be written to as such. */
static void fill_standard_descriptors(void)
{
	int fd;
	while ((fd = open("/dev/null", O_RDWR)) >= 0 && fd <= STDERR_FILENO)
		continue;
	close(fd);
}

static int run_subcommand(const struct subcommand *command, struct options *options)
{
	if (options->help) {
		explain(command);
		return EXIT_OK;
	}
	struct error err;
	OWNED(text) char *allowed = xasprintf("%s%s", common_to(command), command->options);
	OWNED(text) char *hint = xasprintf("See `boardmux %s --help`.", command->name);
	if (!options_check(options, allowed, &err))
		fail(&err, ERR_ARGUMENT, hint, "%s", err.message);
	else if (options->word_count < command->least_words ||
		 options->word_count > command->most_words)
		fail(&err, ERR_ARGUMENT, hint, "usage: boardmux %s %s", command->name,
		     command->usage);
	else if (options_settle(options, &err))
		return command->run(options);
	return complain(&err, EXIT_USAGE);
}

static int run(int argc, char **argv)
{
	struct options options;
	struct error err;
	if (!options_parse(&options, argc, argv, &err))
		return complain(&err, EXIT_USAGE);
	if (options.version) {
		puts("boardmux " BOARDMUX_VERSION);
		return EXIT_OK;
	}
	if (same_text(options.subcommand, "help") && options.word_count)
		options = (struct options){ .subcommand = options.words[0], .help = true };
	if (!options.subcommand || same_text(options.subcommand, "help")) {
		bool was_asked = options.help || options.subcommand;
		print_help(was_asked ? stdout : stderr);
		return was_asked ? EXIT_OK : EXIT_USAGE;
	}
	for (size_t i = 0; i < COUNT(subcommands); i++) {
		if (same_text(subcommands[i].name, options.subcommand))
			return run_subcommand(&subcommands[i], &options);
	}
	fail(&err, ERR_ARGUMENT, "See `boardmux --help`.", "unknown command: %s",
	     options.subcommand);
	return complain(&err, EXIT_USAGE);
}

int main(int argc, char **argv)
{
	fill_standard_descriptors();
	int status = run(argc, argv);
	struct error err;
	return terminal_finish(&err) ? status : complain(&err, status ?: EXIT_FAILED);
}

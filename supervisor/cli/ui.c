/* boardmux ui: starts boardmux-web, and hands it connections to the supervisor. */
#include "supervisor/cli/ui.h"

#include <errno.h>
#include <fnmatch.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "config/search.h"
#include "supervisor/cli/reach.h"
#include "supervisor/cli/terminal.h"
#include "supervisor/fleet/child.h"
#include "supervisor/fleet/install.h"
#include "supervisor/fleet/origin.h"
#include "supervisor/fleet/state.h"
#include "supervisor/web/link.h"

#define DEFAULT_HOST "127.0.0.1"
#define DEFAULT_PORT "3333"
#define TOKEN_VARIABLE "BOARDMUX_UI_TOKEN"
#define TOKEN_LENGTH_MAX 256
#define LOOK_FOR_CONFIG_MS 250

/* The rest, such as the passwords of devices, is none of the web server's business. */
static const char *const passed_variables[] = {
	"MICROS_UI_*",  "MICROS_CHAT_*",   "MICROS_TRANSCRIPTION_MODEL",
	"HOME",         "*_proxy",         "*_PROXY",
	"*SAN_OPTIONS", "LD_LIBRARY_PATH",
};

static int link_fd = -1;
static struct session hold = { .fd = -1 };
static bool lacks_config;
static json_t *stand_ins; /* Their pids. Each serves one connection while there is no config. */
static volatile sig_atomic_t was_stopped;

static const char *variable(const char *name)
{
	const char *value = getenv(name);
	return value && *value ? value : NULL;
}

static bool choose_address(json_t *settings, const char *listen, struct error *err)
{
	const char *colon = listen ? strrchr(listen, ':') : NULL;
	const char *port = colon ? colon + 1 : listen ?: variable("PORT") ?: DEFAULT_PORT;
	OWNED(text) char *host = colon ? xasprintf("%.*s", (int)(colon - listen), listen)
				       : xstrdup(variable("HOST") ?: "");
	if (!*port || port[strspn(port, "0123456789")] || strtoul(port, NULL, 10) > UINT16_MAX)
		return fail(err, ERR_ARGUMENT, "For example: --listen 127.0.0.1:3333",
			    "%s needs a port from 0 to 65535", listen ? "--listen" : "PORT");
	size_t length = strlen(host);
	bool has_brackets = length > 2 && host[0] == '[' && host[length - 1] == ']';
	if (has_brackets)
		host[length - 1] = '\0';
	set_text(settings, "host", length ? host + has_brackets : DEFAULT_HOST);
	set_text(settings, "port", port);
	return true;
}

static bool choose_token(json_t *settings, struct error *err)
{
	char generated[TOKEN_SIZE];
	token_make(generated);
	const char *token = variable(TOKEN_VARIABLE) ?: generated;
	for (size_t i = 0; token[i]; i++) {
		if (token[i] <= ' ' || token[i] > '~' || i == TOKEN_LENGTH_MAX)
			return fail(err, ERR_ARGUMENT, "Unset it, and one is generated.",
				    TOKEN_VARIABLE " takes up to 256 visible ASCII characters");
	}
	set_text(settings, "token", token);
	unsetenv(TOKEN_VARIABLE); /* Or the supervisor would get it, and perhaps a job. */
	return true;
}

static bool choose_files(json_t *settings, const struct options *options, struct error *err)
{
	OWNED(text) char *folder = state_path("web");
	OWNED(text) char *assets = install_data("web");
	set_text(settings, "folder", folder);
	set_text(settings, "assets", assets);
	set_text(settings, "cert", options->cert);
	set_text(settings, "key", options->key ?: options->cert);
	return state_make(folder, err);
}

/* The caller frees the array, but not its strings. */
static char **web_environment(void)
{
	size_t count = 0;
	while (environ[count])
		count++;
	char **kept = xcalloc(count + 1, sizeof(*kept));
	count = 0;
	for (char **entry = environ; *entry; entry++) {
		OWNED(text) char *name = xasprintf("%.*s", (int)strcspn(*entry, "="), *entry);
		bool is_passed = false;
		for (size_t i = 0; i < COUNT(passed_variables); i++)
			is_passed |= fnmatch(passed_variables[i], name, 0) == 0;
		if (is_passed)
			kept[count++] = *entry;
	}
	return kept;
}

static bool start_web(pid_t *pid, const json_t *settings, struct error *err)
{
	OWNED(text) char *program = install_program("boardmux-web");
	OWNED(buffer) struct buffer packet = { 0 };
	buffer_add_json(&packet, settings);
	if (packet.length > WEB_PACKET_MAX)
		return fail(err, ERR_ARGUMENT, "", "the address or a path is too long");
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return fail(err, ERR_INTERNAL, "", "cannot start %s: %m", program);
	link_fd = ends[0];
	OWNED(fd) int theirs = ends[1];
	send(link_fd, packet.data, packet.length, MSG_NOSIGNAL);

	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, theirs, WEB_LINK_FD);
	posix_spawn_file_actions_addclosefrom_np(&actions, WEB_LINK_FD + 1);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", 0, 0);
	char **environment = web_environment();
	int fault =
		posix_spawn(pid, program, &actions, NULL, (char *[]){ program, NULL }, environment);
	free(environment);
	posix_spawn_file_actions_destroy(&actions);
	return !fault || fail(err, ERR_INTERNAL, "Install boardmux again.", "cannot start %s: %s",
			      program, strerror(fault));
}

/* Forgets those that have left. Once there is a config it ends the rest, and the page moves on. */
static void review_stand_ins(void)
{
	for (size_t i = json_array_size(stand_ins); i-- > 0;) {
		pid_t pid = (pid_t)json_integer_value(json_array_get(stand_ins, i));
		if (!lacks_config)
			kill(pid, SIGTERM);
		if (waitpid(pid, NULL, lacks_config ? WNOHANG : 0) != 0)
			json_array_remove(stand_ins, i);
	}
}

/* A shared supervisor will not do: its state folder depends on where the config turns up. */
static bool start_stand_in(struct session *session, const struct options *options,
			   struct error *err)
{
	struct options alone = *options;
	alone.standalone = true;
	if (!reach_supervisor(session, &alone, 0, err))
		return false;
	stand_ins = stand_ins ?: json_array();
	json_array_append_new(stand_ins, json_integer(session->helper));
	session->helper = 0;
	return true;
}

/*
 * Otherwise it would leave as idle between two requests, and its captures would end. To have no
 * config, and so no supervisor, is no failure.
 */
static bool hold_supervisor(const struct options *options, struct error *err)
{
	if (hold.fd >= 0 && poll(&(struct pollfd){ hold.fd, POLLRDHUP, 0 }, 1, 0) == 0)
		return true;
	release_session(&hold);
	if (lacks_config)
		state_forget();
	bool is_held = reach_supervisor(&hold, options, REACH_MAY_START, err);
	lacks_config = !is_held && err->kind == ERR_NO_DEVICE;
	review_stand_ins();
	if (!is_held) {
		release_session(&hold);
		return lacks_config;
	}
	reach_warn_of_mismatch(&hold);
	return true;
}

static void hand_over_connection(const struct options *options)
{
	struct error err;
	OWNED(session) struct session session = { .fd = -1 };
	if (!hold_supervisor(options, &err) ||
	    !(lacks_config ? start_stand_in(&session, options, &err)
			   : reach_supervisor(&session, options, REACH_MAY_START, &err))) {
		send(link_fd, err.message, strlen(err.message) + 1, MSG_NOSIGNAL);
		return;
	}
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = { 0 };
	struct msghdr packet = { .msg_iov = &(struct iovec){ "", 1 },
				 .msg_iovlen = 1,
				 .msg_control = control,
				 .msg_controllen = sizeof(control) };
	struct cmsghdr *rights = CMSG_FIRSTHDR(&packet);
	rights->cmsg_len = CMSG_LEN(sizeof(int));
	rights->cmsg_level = SOL_SOCKET;
	rights->cmsg_type = SCM_RIGHTS;
	memcpy(CMSG_DATA(rights), &session.fd, sizeof(int));
	sendmsg(link_fd, &packet, MSG_NOSIGNAL);
}

/* Both sides then see the link end. */
static void on_signal(int number)
{
	was_stopped = true;
	shutdown(link_fd, SHUT_RDWR);
}

/* Until the web server wants a connection. False if it has gone. */
static bool await_wish(const struct options *options)
{
	while (lacks_config &&
	       poll(&(struct pollfd){ link_fd, POLLIN, 0 }, 1, LOOK_FOR_CONFIG_MS) == 0)
		hold_supervisor(options, &(struct error){ 0 });
	char wish;
	return TEMP_FAILURE_RETRY(recv(link_fd, &wish, 1, 0)) > 0;
}

static int attend(pid_t web, const struct options *options)
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGHUP };
	for (size_t i = 0; i < COUNT(numbers); i++) {
		if (signal(numbers[i], on_signal) == SIG_IGN && numbers[i] == SIGHUP)
			signal(SIGHUP, SIG_IGN); /* Under nohup it stays so. */
	}
	if (lacks_config)
		terminal_print(stderr, PLAIN,
			       "No config was found, so there are no devices until one appears.\n"
			       "Run `boardmux init`. " CONFIG_ADVICE "\n");
	while (await_wish(options))
		hand_over_connection(options);
	int status = 0;
	TEMP_FAILURE_RETRY(waitpid(web, &status, 0));
	if (WIFEXITED(status))
		return WEXITSTATUS(status);
	if (was_stopped && WTERMSIG(status) == SIGTERM)
		return EXIT_OK;
	struct error err;
	OWNED(text) char *how = child_describe_exit(status);
	fail(&err, ERR_INTERNAL, "The devices and their jobs are not affected.", "boardmux-web %s",
	     how);
	return complain(&err, EXIT_FAILED);
}

int ui_serve(const struct options *options, const char *greeting)
{
	struct error err;
	OWNED(json) json_t *settings = json_object();
	set_text(settings, "greeting", greeting);
	pid_t web = 0;
	if (options->key && !options->cert)
		fail(&err, ERR_ARGUMENT, "See `boardmux ui --help`.", "--key needs --cert");
	else if (choose_address(settings, options->listen, &err) && choose_token(settings, &err) &&
		 hold_supervisor(options, &err) && choose_files(settings, options, &err) &&
		 start_web(&web, settings, &err))
		return attend(web, options);
	return complain_of(&err);
}

int ui_main(const struct options *options)
{
	return ui_serve(options, NULL);
}

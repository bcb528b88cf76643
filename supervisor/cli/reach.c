#include "supervisor/cli/reach.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "config/command.h"
#include "config/identity.h"
#include "config/search.h"
#include "proto/clock.h"
#include "proto/file.h"
#include "proto/unix_socket.h"
#include "supervisor/cli/instance.h"
#include "supervisor/cli/terminal.h"
#include "supervisor/fleet/install.h"
#include "supervisor/mcp/control.h"

#define FIND_WITHIN_MS 15000
#define RETRY_US 2000
#define LOST_GREETINGS_MAX 8

/* Its stdin and stdout become the session's socket. Ctrl-C is for us to interpret, not for it. */
static bool start_helper(struct session *session, const char **argv, bool is_quiet,
			 struct error *err)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return fail(err, ERR_INTERNAL, "", "cannot start %s: %m", argv[0]);
	session->fd = ends[0];
	OWNED(fd) int theirs = ends[1];
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, theirs, STDIN_FILENO);
	posix_spawn_file_actions_adddup2(&actions, theirs, STDOUT_FILENO);
	if (is_quiet)
		posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
	posix_spawnattr_t attributes;
	sigset_t blocked;
	sigemptyset(&blocked);
	sigaddset(&blocked, SIGINT);
	sigaddset(&blocked, SIGQUIT);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &blocked);
	posix_spawnattr_setflags(&attributes,
				 POSIX_SPAWN_SETSIGMASK |
					 (argv[0] == install_self() ? POSIX_SPAWN_SETSID : 0));
	errno = posix_spawnp(&session->helper, argv[0], &actions, &attributes, (char **)argv,
			     environ);
	bool started =
		!errno || fail(err, ERR_COMMAND, "Install it.", "cannot start %s: %m", argv[0]);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	return started;
}

static bool start_standalone(struct session *session, const struct options *options,
			     struct error *err)
{
	const char *argv[4 + OPTIONS_PASSED_MAX] = { install_self(), "serve", "--standalone" };
	options_pass_on(options, argv + 3);
#ifdef SANITIZED /* Its trace events are not for people; a sanitizer's reports are. */
	return start_helper(session, argv, false, err);
#else
	return start_helper(session, argv, true, err);
#endif
}

static bool start_ssh(struct session *session, const struct options *options, struct error *err)
{
	const char *words[3 + OPTIONS_PASSED_MAX] = { "boardmux", "connect" };
	options_pass_on(options, words + 2);
	OWNED(json) json_t *remote = json_array();
	for (const char **word = words; *word; word++)
		json_array_append_new(remote, json_string(*word));
	OWNED(text) char *command = terminal_quote(remote); /* A shell reads it there. */
	const char *program = getenv("BOARDMUX_SSH");
	return start_helper(session,
			    (const char *[]){ program && *program ? program : "ssh", "-T", "--",
					      options->host, command, NULL },
			    false, err);
}

static bool greet(struct session *session, const struct options *options, unsigned how,
		  struct error *err)
{
	static char secret[TOKEN_SIZE];
	if (!secret[0])
		token_make(secret);
	if ((how & REACH_AS_STRANGER) && !options->lease)
		return true;
	bool is_local = !session->helper;
	json_t *params =
		json_pack("{ss ss ss* sb sb}", "version", BOARDMUX_VERSION, "session", secret,
			  "lease", options->lease, "wants_events", how & REACH_EVENTS,
			  "may_replace", is_local && (how & REACH_MAY_START));
	set_flag(params, "wants_its_place", how & REACH_TO_SUCCEED);
	if (is_local && unix_peer(session->fd).uid == geteuid())
		json_object_set_new(params, "environment", command_own_environment());
	session->patience_ms = is_local ? FIND_WITHIN_MS : 0;
	session->welcome = session_request(session, METHOD_ATTACH, params, err);
	session->patience_ms = 0;
	if (session->welcome || !options->host)
		return session->welcome;
	OWNED(text) char *hint = xasprintf(
		"Check that `ssh %s boardmux connect` works, and that the service runs there.",
		options->host);
	return fail(err, err->kind, hint, "cannot reach boardmux on %s: %s", options->host,
		    err->message);
}

/* The same ids could well mean other boards there. */
static bool check_config(const struct session *session, const struct instance *instance,
			 struct error *err)
{
	const char *served = get_text(session->welcome, "config_path");
	OWNED(text) char *theirs = served ? path_real(served) : NULL;
	OWNED(text) char *ours = instance->config ? path_real(instance->config) : NULL;
	return !theirs || !ours || !instance->is_named || same_text(theirs, ours) ||
	       fail(err, ERR_CONFIG, "Use another --state-dir, or end it with `boardmux stop`.",
		    "the supervisor of that state folder serves %s, not %s", theirs, ours);
}

static bool check_identity(const struct session *session, const struct instance *instance,
			   struct error *err)
{
	const json_t *theirs = json_object_get(session->welcome, "identity");
	const char *name = theirs && instance->identity
				   ? identity_difference(instance->identity, theirs)
				   : NULL;
	return !name ||
	       fail(err, ERR_CONFIG, "Use another --state-dir, or end it with `boardmux stop`.",
		    "the supervisor of that state folder has another value for %s", name);
}

/* By way of a link or of the working directory, one config can mean two checkouts. */
static void note_other_base(const struct session *session, const struct instance *instance)
{
	const char *served = get_text(session->welcome, "config_base");
	OWNED(text) char *theirs = served ? path_real(served) : NULL;
	if (theirs && instance->base && !same_text(theirs, instance->base))
		set_text(session->welcome, "our_base", instance->base);
}

/* ERR_NO_SUPERVISOR means that a later try may work. */
static bool try_once(struct session *session, const struct instance *instance,
		     const struct options *options, unsigned how, struct error *err)
{
	bool is_own = false;
	session->fd = instance_find(instance, options, &is_own, err);
	if (session->fd < 0 && err->kind == ERR_NO_SUPERVISOR && (how & REACH_MAY_START)) {
		session->fd = instance_start(options, err);
		is_own = true;
	}
	if (session->fd < 0 || !greet(session, options, how, err))
		return false;
	if (get_flag(session->welcome, "is_leaving"))
		return fail(err, ERR_NO_SUPERVISOR, "", "the old supervisor is still leaving");
	if (is_own)
		note_other_base(session, instance);
	return !is_own || !(how & REACH_MAY_START) ||
	       (check_config(session, instance, err) && check_identity(session, instance, err));
}

/* A supervisor may be starting, or leaving, at just this moment. */
static bool reach_locally(struct session *session, const struct options *options, unsigned how,
			  struct error *err)
{
	OWNED(instance) struct instance instance;
	instance_locate(&instance, options);
	bool wanted_to_start = how & REACH_MAY_START;
	/* What is meant for one socket must not reach the boards of a config that is just here. */
	bool names_instance =
		options->config || options->state_dir || (wanted_to_start && instance.is_named);
	if (options->socket && !names_instance)
		release_text(&instance.config);
	if (!instance.config)
		how &= ~REACH_MAY_START;
	int64_t give_up_ms = clock_steady_ms() + FIND_WITHIN_MS;
	for (unsigned lost = 0; !try_once(session, &instance, options, how, err);
	     usleep(RETRY_US)) {
		lost += session->fd >= 0;
		release_session(session);
		if (err->kind != ERR_NO_SUPERVISOR)
			return false;
		if (wanted_to_start && !instance.config && !options->socket)
			return fail(err, ERR_NO_DEVICE, "Run `boardmux init`. " CONFIG_ADVICE,
				    "no config was found, and no service is running");
		if (!(how & REACH_MAY_START) || lost == LOST_GREETINGS_MAX ||
		    clock_steady_ms() >= give_up_ms)
			return false;
	}
	return true;
}

bool reach_supervisor(struct session *session, const struct options *options, unsigned how,
		      struct error *err)
{
	*session = (struct session){ .fd = -1 };
	signal(SIGPIPE, SIG_IGN);
	if (options->host)
		return start_ssh(session, options, err) && greet(session, options, how, err);
	if (options->standalone)
		return start_standalone(session, options, err) && greet(session, options, how, err);
	return reach_locally(session, options, how, err);
}

char *reach_mismatch(const struct session *session)
{
	const json_t *welcome = session->welcome;
	if (get_flag(welcome, "is_outdated"))
		return xasprintf(
			"the supervisor (pid %lld, version %s) is another build than this boardmux "
			"(" BOARDMUX_VERSION "); `boardmux stop` ends it, once any flash is over",
			(long long)get_int(welcome, "pid"), get_text(welcome, "version"));
	if (get_text(welcome, "our_base"))
		return xasprintf("the supervisor of this config takes its relative paths from %s, "
				 "not from %s; use another --state-dir, or `boardmux stop`",
				 get_text(welcome, "config_base"), get_text(welcome, "our_base"));
	return NULL;
}

void reach_warn_of_mismatch(const struct session *session)
{
	OWNED(text) char *mismatch = reach_mismatch(session);
	if (mismatch)
		terminal_print(stderr, WARNING, "warning: %s\n", mismatch);
}

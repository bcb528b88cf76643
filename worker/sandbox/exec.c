#include "worker/sandbox/exec.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "config/confine/privileges.h"
#include "proto/file.h"

#define BUILD_NICENESS 5

/*
 * The script sees no arguments and may change folder; its chatter stays off a board's console.
 * Nothing of the config becomes shell code.
 */
#define SOURCE_THEN_EXEC                                                                      \
	"__script=$1 __cwd=$PWD; shift; __argv=(\"$@\"); set --; "                            \
	". \"$__script\" >&2 </dev/null || { __status=$?; "                                   \
	"echo \"env_script $__script failed with status $__status\" >&2; exit $__status; }; " \
	"cd \"$__cwd\" && exec -- \"${__argv[@]}\""

/* As exec wants it. The strings stay `argv`'s. */
static char **exec_words(const json_t *argv)
{
	char **words = xcalloc(json_array_size(argv) + 1, sizeof(*words));
	for (size_t i = 0; i < json_array_size(argv); i++)
		words[i] = (char *)json_string_value(json_array_get(argv, i));
	return words;
}

static bool fail_to_enter(const char *cwd, struct error *err)
{
	const char *hint = "Create the folder, or correct `cwd` in the config.";
	if (errno == ENOENT)
		return fail(err, ERR_COMMAND, hint, "cwd does not exist: %s", cwd);
	if (errno == EACCES && geteuid() == 0)
		hint = "Jobs run without root's privileges. Run boardmux as the folder's owner.";
	else if (errno == EACCES)
		hint = "Let the user that boardmux runs as enter it. The system service sees no "
		       "home "
		       "folder, so keep its projects in /srv/boardmux.";
	return fail(err, ERR_COMMAND, hint, "cannot enter cwd %s: %m", cwd);
}

bool exec_check(const json_t *spec, struct error *err)
{
	const char *script = get_text(spec, "env_script");
	OWNED(fd) int cwd = open(get_text(spec, "cwd"), O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (cwd < 0)
		return fail_to_enter(get_text(spec, "cwd"), err);
	return !script || access(script, R_OK) == 0 ||
	       fail(err, ERR_COMMAND, "Correct `env_script` in the config.",
		    "cannot read env_script %s: %m", script);
}

static void reset_signals(void)
{
	sigset_t none;
	sigemptyset(&none);
	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

static void set_environment(json_t *variables)
{
	const char *name;
	json_t *value;
	clearenv();
	json_object_foreach(variables, name, value)
		setenv(name, json_string_value(value), 1);
}

static json_t *final_argv(const json_t *order)
{
	json_t *argv = json_object_get(order, "argv");
	const char *script = get_text(order, "env_script");
	if (!script)
		return argv;
	json_t *wrapped = json_pack("[sssss]", "bash", "-c", SOURCE_THEN_EXEC, "boardmux", script);
	json_array_extend(wrapped, argv);
	return wrapped;
}

static void explain_failure(const char *program, bool is_confined, struct error *err)
{
	if (errno != ENOENT)
		fail(err, ERR_COMMAND,
		     is_confined ? "Make it executable. If it or its interpreter lies outside the "
				   "project, add that folder to sandbox.read."
				 : "Make it executable, or correct `command` in the config.",
		     "failed to start command process: %s: %m", program);
	else if (strchr(program, '/') && access(program, X_OK) == 0)
		fail(err, ERR_COMMAND,
		     "Check its #! line, which must not end in a carriage return. An interpreter "
		     "outside the system's folders needs sandbox.read.",
		     "failed to start command process: %s: its interpreter was not found", program);
	else
		fail(err, ERR_COMMAND,
		     "Install it, give its full path in `command`, or set PATH under `env`.",
		     "command executable not found: %s", program);
}

/* Programs that use select() count on the soft limit, which the supervisor has raised. */
static void restore_file_limit(rlim_t soft)
{
	struct rlimit limit;
	if (soft && getrlimit(RLIMIT_NOFILE, &limit) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ soft, limit.rlim_max });
}

/* Returns only on failure. */
static void become_command(const json_t *order, struct error *err)
{
	if (chdir(get_text(order, "cwd")) < 0) {
		fail_to_enter(get_text(order, "cwd"), err);
		return;
	}
	/* Consoles and flashers come before any build. */
	if (same_text(get_text(order, "name"), "build"))
		setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + BUILD_NICENESS);
	set_environment(json_object_get(order, "env"));
	char **argv = exec_words(final_argv(order));
	if (get_int(order, "data_max"))
		privileges_limit(RLIMIT_DATA, get_int(order, "data_max"));
	restore_file_limit(get_int(order, "open_files"));
	execvp(argv[0], argv);
	explain_failure(argv[0], json_object_get(order, "grants"), err);
}

static _Noreturn void run_child(const json_t *order, const int stdio[3], int report)
{
	setpgid(0, 0);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	reset_signals();
	for (int fd = 0; fd < 3; fd++)
		dup2(stdio[fd], fd);

	struct error err = { 0 };
	become_command(order, &err);
	file_write_all(report, &err, sizeof(err));
	_exit(127);
}

pid_t exec_command(const json_t *order, const int stdio[3], struct error *err)
{
	int ends[2] = { -1, -1 };
	pid_t pid = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
	if (pid == 0)
		run_child(order, stdio, ends[1]);
	OWNED(fd) int report = ends[0];
	release_fd(&ends[1]);
	if (pid < 0) {
		fail(err, ERR_COMMAND, "The machine is out of processes or memory.",
		     "failed to start command process: %m");
		return -1;
	}
	/* A successful exec closes the pipe. */
	return TEMP_FAILURE_RETRY(read(report, err, sizeof(*err))) > 0 ? -1 : pid;
}

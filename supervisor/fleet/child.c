#include "supervisor/fleet/child.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>

#include "proto/process.h"
#include "supervisor/fleet/install.h"

#define FILES_HINT "Raise the hard limit on open files (ulimit -Hn)."

/* A jail may outlive the supervisor, and must not keep a client's pipe open. */
#ifdef SANITIZED
#define SILENCED_FDS 2 /* Sanitizers report on stderr. */
#else
#define SILENCED_FDS 3
#endif

static LIST_HEAD(, child) children;
static bool adopts_orphans;
static int64_t first_file_limit;

/* Each worker, client and job takes descriptors here, and the usual soft limit is 1024. */
static void raise_file_limit(void)
{
	struct rlimit limit = { 0 };
	getrlimit(RLIMIT_NOFILE, &limit);
	first_file_limit = (int64_t)limit.rlim_cur;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

int64_t children_file_limit(void)
{
	return first_file_limit;
}

void children_init(void)
{
	raise_file_limit();
	/* As init, or with inherited children, an orphan that comes to us may be someone else's. */
	siginfo_t unused;
	bool childless = waitid(P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT) < 0;
	adopts_orphans = childless && getpid() != 1 && prctl(PR_SET_CHILD_SUBREAPER, 1) == 0;
}

static bool is_child(pid_t pid)
{
	struct child *child;
	LIST_FOREACH(child, &children, link) {
		if (child->pid == pid)
			return true;
	}
	return false;
}

bool children_kill_strays(void)
{
	return adopts_orphans && process_kill_descendants(is_child) > 0;
}

/*
 * Children get only what the dynamic loader needs to start them as it started us. malloc's cache
 * of freed blocks is turned off, since each block there holds a whole page of an idle worker.
 */
static void loader_variables(char *out[static 4])
{
	size_t count = 0;
	out[count++] = "GLIBC_TUNABLES=glibc.malloc.tcache_count=0";
	for (char **variable = environ; *variable && count < 3; variable++) {
		if (starts_with(*variable, "LD_LIBRARY_PATH=") ||
		    starts_with(*variable, "LD_PRELOAD="))
			out[count++] = *variable;
	}
	out[count] = NULL;
}

/* Returns 0 or an errno. */
static int spawn(pid_t *pid, char *path, int link_fd, const int *extra_fds)
{
	int fds[1 + CHILD_EXTRAS_MAX] = { link_fd };
	int count = 1;
	int spare = link_fd;
	for (; count <= CHILD_EXTRAS_MAX && extra_fds[count - 1] >= 0; count++) {
		fds[count] = extra_fds[count - 1];
		spare = MAX(spare, fds[count]);
	}
	/* By way of higher numbers, so that no descriptor is overwritten before it is moved. */
	spare = MAX(spare, CHILD_LINK_FD + count) + 1;
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	for (int i = 0; i < count; i++) {
		if (posix_spawn_file_actions_adddup2(&actions, fds[i], spare + i) != 0) {
			posix_spawn_file_actions_destroy(&actions);
			return EMFILE;
		}
	}
	for (int i = 0; i < count; i++)
		posix_spawn_file_actions_adddup2(&actions, spare + i, CHILD_LINK_FD + i);
	posix_spawn_file_actions_addclosefrom_np(&actions, CHILD_LINK_FD + count);
	for (int fd = 0; fd < SILENCED_FDS; fd++)
		posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);

	/* In a session of its own, neither Ctrl-C nor a client's group kill can cut a flash. */
	posix_spawnattr_t attributes;
	sigset_t none;
	sigemptyset(&none);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);

	char *variables[4];
	loader_variables(variables);
	int cause =
		posix_spawn(pid, path, &actions, &attributes, (char *[]){ path, NULL }, variables);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	return cause;
}

static void on_reaped(struct ev_loop *loop, ev_child *reaper, int events)
{
	struct child *child = CONTAINER_OF(reaper, struct child, reaper);
	ev_child_stop(loop, reaper);
	LIST_REMOVE(child, link);
	child->pid = 0;
	channel_drain(&child->channel);
	channel_close(&child->channel);
	child->exited(child, reaper->rstatus);
}

bool child_start(struct child *child, const struct child_spec *spec, struct error *err)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return fail(err, ERR_WORKER, FILES_HINT, "cannot start %s: %m", spec->program);
	OWNED(fd) int theirs = ends[1];
	channel_open(&child->channel, ends[0], spec->events);

	OWNED(text) char *path = install_program(spec->program);
	pid_t pid = 0;
	errno = channel_send(&child->channel, MSG_SETUP, 0, spec->setup)
			? spawn(&pid, path, theirs, spec->extra_fds)
			: E2BIG;
	if (errno) {
		fail(err, ERR_WORKER,
		     errno == EMFILE ? FILES_HINT
				     : "Check that boardmux is built or installed whole.",
		     "cannot start %s: %m", path);
		channel_close(&child->channel);
		return false;
	}
	child->pid = pid;
	child->exited = spec->exited;
	LIST_INSERT_HEAD(&children, child, link);
	ev_child_init(&child->reaper, on_reaped, pid, 0);
	ev_child_start(EV_DEFAULT, &child->reaper);
	return true;
}

void child_kill(const struct child *child)
{
	/* A pending reaper means that libev has reaped it, and the pid is no longer ours. */
	if (child->pid && !ev_is_pending(&child->reaper))
		kill(child->pid, SIGKILL);
}

char *child_describe_exit(int wait_status)
{
	if (WIFEXITED(wait_status) && WEXITSTATUS(wait_status) == EX_NOPERM)
		return xstrdup("could not confine itself");
	if (!WIFSIGNALED(wait_status))
		return xasprintf("exited with code %d", WEXITSTATUS(wait_status));
	return xasprintf("was killed by SIG%s", sigabbrev_np(WTERMSIG(wait_status)) ?: "RT");
}

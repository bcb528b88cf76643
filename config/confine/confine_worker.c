#include "config/confine/confine_worker.h"

#include <asm/ioctls.h>
#include <asm/termbits.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sysexits.h>
#include <unistd.h>

#include "config/confine/landlock.h"
#include "config/confine/privileges.h"
#include "config/confine/resolver.h"

#define OPEN_FILES_MAX 8192 /* Each read holds one. */
#define MEMORY_MAX (1024 * MIB)
#define SOCKET_TYPE_MASK 0xf

/*
 * Each line holds one need, in the spellings of x86-64, arm64 and 32-bit ARM. libseccomp passes
 * over those that the machine lacks.
 */
/* clang-format off */
static const int allowed[] = {
	SCMP_SYS(read), SCMP_SYS(pread64),
	SCMP_SYS(write), SCMP_SYS(writev),
	SCMP_SYS(recvfrom), SCMP_SYS(recv),
	SCMP_SYS(sendto), SCMP_SYS(send),
	SCMP_SYS(epoll_wait), SCMP_SYS(epoll_pwait), SCMP_SYS(epoll_ctl), SCMP_SYS(epoll_create1),
	SCMP_SYS(poll), SCMP_SYS(ppoll), SCMP_SYS(ppoll_time64),
	SCMP_SYS(clock_gettime), SCMP_SYS(clock_gettime64), SCMP_SYS(gettimeofday),
	SCMP_SYS(clock_nanosleep), SCMP_SYS(clock_nanosleep_time64), SCMP_SYS(nanosleep),
	SCMP_SYS(timerfd_settime), SCMP_SYS(timerfd_settime64),
	SCMP_SYS(openat), SCMP_SYS(close), SCMP_SYS(unlinkat), SCMP_SYS(flock),
	SCMP_SYS(fstat), SCMP_SYS(fstat64), SCMP_SYS(newfstatat), SCMP_SYS(fstatat64), SCMP_SYS(statx),
	SCMP_SYS(readlink), SCMP_SYS(readlinkat), SCMP_SYS(faccessat), SCMP_SYS(faccessat2),
	SCMP_SYS(lseek), SCMP_SYS(_llseek),
	SCMP_SYS(brk), SCMP_SYS(munmap), SCMP_SYS(mremap), SCMP_SYS(madvise), SCMP_SYS(futex),
	SCMP_SYS(futex_time64),
	SCMP_SYS(getpid), SCMP_SYS(gettid), SCMP_SYS(geteuid), SCMP_SYS(geteuid32), SCMP_SYS(getrandom),
	SCMP_SYS(rt_sigaction), SCMP_SYS(rt_sigprocmask), SCMP_SYS(rt_sigreturn), SCMP_SYS(sigreturn),
	SCMP_SYS(restart_syscall), SCMP_SYS(exit), SCMP_SYS(exit_group),
#ifdef SANITIZED /* The leak check stops the process from a thread of its own, and reads /proc. */
	SCMP_SYS(clone), SCMP_SYS(ptrace), SCMP_SYS(wait4), SCMP_SYS(prctl), SCMP_SYS(getppid),
	SCMP_SYS(open), SCMP_SYS(stat), SCMP_SYS(getdents), SCMP_SYS(getdents64), SCMP_SYS(sched_yield),
	SCMP_SYS(sigaltstack), SCMP_SYS(pipe2),
#endif
};

static const int for_own_files[] = {
	SCMP_SYS(getdents64), SCMP_SYS(mkdirat), SCMP_SYS(renameat), SCMP_SYS(renameat2),
	SCMP_SYS(ftruncate), SCMP_SYS(ftruncate64),
};

/* Neither listen nor accept. */
static const int for_network[] = {
	SCMP_SYS(connect), SCMP_SYS(bind), SCMP_SYS(shutdown),
	SCMP_SYS(getsockname), SCMP_SYS(getpeername), SCMP_SYS(getsockopt), SCMP_SYS(setsockopt),
	SCMP_SYS(sendmsg), SCMP_SYS(sendmmsg), SCMP_SYS(recvmsg),
	SCMP_SYS(eventfd2), SCMP_SYS(pipe2),
	SCMP_SYS(set_robust_list), SCMP_SYS(rseq), SCMP_SYS(sched_yield), SCMP_SYS(sched_getaffinity),
	SCMP_SYS(uname), SCMP_SYS(sysinfo), SCMP_SYS(getdents64),
	SCMP_SYS(getuid), SCMP_SYS(getuid32), SCMP_SYS(getgid), SCMP_SYS(getgid32),
	SCMP_SYS(getegid), SCMP_SYS(getegid32),
};

static const int for_web_server[] = {
	SCMP_SYS(accept), SCMP_SYS(accept4),
	SCMP_SYS(rename), SCMP_SYS(renameat), SCMP_SYS(renameat2), SCMP_SYS(unlink),
	SCMP_SYS(ftruncate), SCMP_SYS(ftruncate64), SCMP_SYS(fsync), SCMP_SYS(fdatasync),
};

static const int descriptor_commands[] = { F_GETFL, F_SETFL, F_SETFD, F_DUPFD_CLOEXEC };

/* No library tries these by chance, so a worker that does is no longer ours. */
static const int fatal[] = {
	SCMP_SYS(execve), SCMP_SYS(execveat), SCMP_SYS(fork), SCMP_SYS(vfork),
};

static const int not_executable[] = { SCMP_SYS(mmap), SCMP_SYS(mmap2), SCMP_SYS(mprotect) };

static const unsigned terminal_requests[] = {
	TCGETS, TCSETS, TCGETS2, TCSETS2, TCSBRK, TIOCSBRK, TIOCCBRK, TIOCOUTQ, FIONREAD,
	TIOCMGET, TIOCMSET, TIOCMBIS, TIOCMBIC, TIOCEXCL, TIOCNXCL,
};
/* clang-format on */

/* Anything else fails with ENOSYS, which a later libc takes as its cue to try an older call. */
static scmp_filter_ctx begin_filter(void)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
	for (size_t i = 0; i < COUNT(allowed); i++)
		seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed[i], 0);
	for (size_t i = 0; i < COUNT(fatal); i++)
		seccomp_rule_add(filter, SCMP_ACT_KILL_PROCESS, fatal[i], 0);
	for (size_t i = 0; i < COUNT(not_executable); i++)
		seccomp_rule_add(filter, SCMP_ACT_ALLOW, not_executable[i], 1,
				 SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0));
	for (size_t i = 0; i < COUNT(terminal_requests); i++)
		seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(ioctl), 1,
				 SCMP_A1(SCMP_CMP_MASKED_EQ, UINT32_MAX, terminal_requests[i]));
	/* libelf asks whether its descriptor is open. */
	seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(fcntl), 1,
			 SCMP_A1(SCMP_CMP_EQ, F_GETFD, 0));
	seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(fcntl64), 1,
			 SCMP_A1(SCMP_CMP_EQ, F_GETFD, 0));
	/* For abort(). */
	seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(tgkill), 1,
			 SCMP_A0(SCMP_CMP_EQ, getpid(), 0));
	return filter;
}

static void allow_family(scmp_filter_ctx filter, int family)
{
	seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), 1,
			 SCMP_A0(SCMP_CMP_EQ, family, 0));
}

static void allow_network(scmp_filter_ctx filter)
{
	for (size_t i = 0; i < COUNT(for_network); i++)
		seccomp_rule_add(filter, SCMP_ACT_ALLOW, for_network[i], 0);
	for (size_t i = 0; i < COUNT(descriptor_commands); i++) {
		struct scmp_arg_cmp command = SCMP_A1(SCMP_CMP_EQ, descriptor_commands[i], 0);
		seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(fcntl), 1, command);
		seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(fcntl64), 1, command);
	}
	allow_family(filter, AF_INET);
	allow_family(filter, AF_INET6);
	/* The resolver asks which addresses this host has. */
	seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), 2,
			 SCMP_A0(SCMP_CMP_EQ, AF_NETLINK, 0),
			 SCMP_A2(SCMP_CMP_EQ, NETLINK_ROUTE, 0));
	/* A pair of datagram sockets could be aimed elsewhere. */
	seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(socketpair), 1,
			 SCMP_A1(SCMP_CMP_MASKED_EQ, SOCKET_TYPE_MASK, SOCK_STREAM));
	seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(clone), 1,
			 SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD));
}

/* A kernel that takes filters gets as far as reading this one. */
static bool has_seccomp(void)
{
	return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, NULL) < 0 && errno == EFAULT;
}

static enum landlock_use use_named(const char *name)
{
	if (same_text(name, "add"))
		return landlock_abi() >= 2 ? MAY_ADD : MAY_WRITE;
	if (same_text(name, "deposit"))
		return landlock_abi() >= 2 ? MAY_DEPOSIT : MAY_LIST;
	return same_text(name, "write") ? MAY_WRITE : MAY_READ;
}

static void enforce_filter(scmp_filter_ctx filter)
{
	if (seccomp_load(filter) != 0 && has_seccomp())
		_exit(EX_NOPERM);
	seccomp_release(filter);
}

static void enforce_files(struct landlock *landlock)
{
#ifdef SANITIZED
	landlock_allow(landlock, "/proc", MAY_READ);
	landlock_allow(landlock, "/proc/self/exe", MAY_READ);
#endif
	if (!landlock_enforce(landlock) && landlock_abi())
		_exit(EX_NOPERM);
}

static void limit_resources(bool has_threads)
{
	privileges_drop();
	privileges_limit(RLIMIT_NOFILE, OPEN_FILES_MAX);
#ifndef SANITIZED
	if (!has_threads)
		privileges_limit(RLIMIT_NPROC, 0);
	privileges_limit(RLIMIT_DATA, MEMORY_MAX);
#endif
}

void confine_worker(const char *device_folder, const char *log_folder, json_t *files)
{
	limit_resources(false);
	struct landlock landlock;
	landlock_begin(&landlock, false);
	if (device_folder)
		landlock_allow(&landlock, device_folder, MAY_READ);
	if (log_folder)
		landlock_allow(&landlock, log_folder, MAY_WRITE);
	const char *path;
	json_t *use;
	json_object_foreach(files, path, use)
		landlock_allow(&landlock, path, use_named(json_string_value(use)));
	enforce_files(&landlock);

	scmp_filter_ctx filter = begin_filter();
	for (size_t i = 0; files && i < COUNT(for_own_files); i++)
		seccomp_rule_add(filter, SCMP_ACT_ALLOW, for_own_files[i], 0);
	enforce_filter(filter);
}

void confine_network_worker(bool may_use_mdns)
{
	resolver_load_modules();
	limit_resources(true);
	struct landlock landlock;
	landlock_begin(&landlock, true);
	resolver_allow(&landlock);
	enforce_files(&landlock);

	scmp_filter_ctx filter = begin_filter();
	allow_network(filter);
	if (may_use_mdns || landlock_guards_sockets())
		allow_family(filter, AF_UNIX);
	enforce_filter(filter);
}

void confine_web_server(const char *folder, const char *file)
{
	resolver_load_modules();
	limit_resources(true);
	struct landlock landlock;
	landlock_begin(&landlock, true);
	resolver_allow(&landlock);
	landlock_allow(&landlock, folder, MAY_SCRIBBLE);
	if (file)
		landlock_allow(&landlock, file, MAY_SCRIBBLE);
	enforce_files(&landlock);

	scmp_filter_ctx filter = begin_filter();
	allow_network(filter);
	for (size_t i = 0; i < COUNT(for_web_server); i++)
		seccomp_rule_add(filter, SCMP_ACT_ALLOW, for_web_server[i], 0);
	if (landlock_guards_sockets())
		allow_family(filter, AF_UNIX);
	enforce_filter(filter);
}

#include "worker/sandbox/job_filter.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "proto/base.h"

#define REFUSE SCMP_ACT_ERRNO(EPERM)
#define NO_SOCKET SCMP_ACT_ERRNO(EACCES)
#define HAS_BITS(argument, bits) SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, bits, bits)
#define LOW_WORD(argument, value) SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, UINT32_MAX, value)

/* clang-format off */
static const int refused[] = {
	/* It would carry out calls that no filter sees. */
	SCMP_SYS(io_uring_setup), SCMP_SYS(io_uring_enter), SCMP_SYS(io_uring_register),
	/* The user's keys. */
	SCMP_SYS(keyctl), SCMP_SYS(add_key), SCMP_SYS(request_key),
	/* Ways to rearrange the sandbox, or to reach past it. */
	SCMP_SYS(unshare), SCMP_SYS(setns), SCMP_SYS(open_by_handle_at),
	/* Much kernel, and no use to a build. */
	SCMP_SYS(bpf), SCMP_SYS(perf_event_open), SCMP_SYS(userfaultfd), SCMP_SYS(syslog),
};

static const int tracing[] = {
	SCMP_SYS(ptrace), SCMP_SYS(process_vm_readv), SCMP_SYS(process_vm_writev), SCMP_SYS(pidfd_getfd),
};
/* clang-format on */

static bool family_is_allowed(const struct job_filter *needs, int family)
{
	/* Only a mount namespace puts the user's sockets, and boardmux's own, out of sight. */
	if (family == AF_UNIX)
		return needs->has_namespaces;
	if (family == AF_NETLINK) /* libusb does not start without it. */
		return needs->has_namespaces || needs->is_flasher || needs->network;
	if (family == AF_INET || family == AF_INET6)
		return needs->has_namespaces || needs->network;
	return needs->network;
}

static void limit_sockets(scmp_filter_ctx filter, const struct job_filter *needs)
{
	for (int family = AF_UNIX; family <= AF_NETLINK; family++) {
		if (!family_is_allowed(needs, family))
			seccomp_rule_add(filter, NO_SOCKET, SCMP_SYS(socket), 1,
					 LOW_WORD(0, family));
	}
	/* Some of the later families, such as vsock, ignore network namespaces. */
	if (!needs->network)
		seccomp_rule_add(filter, NO_SOCKET, SCMP_SYS(socket), 1,
				 SCMP_A0(SCMP_CMP_GT, AF_NETLINK, 0));
	/* One end of a datagram pair can send to any address. A raw pair is the same thing. */
	if (!needs->has_namespaces)
		seccomp_rule_add(filter, NO_SOCKET, SCMP_SYS(socketpair), 1,
				 SCMP_A1(SCMP_CMP_MASKED_EQ, 0xe, SOCK_DGRAM));
}

/* Whoever ran such a file would be boardmux's user, outside the sandbox. */
static void refuse_set_user_id(scmp_filter_ctx filter)
{
	enum { FCHMODAT2 = 452 }; /* The same on every machine, and unknown to older libseccomp. */
	/* clang-format off */
	static const struct { int call; unsigned mode_argument; bool may_only_open; } setters[] = {
		{ SCMP_SYS(chmod), 1, false }, { SCMP_SYS(fchmod), 1, false },
		{ SCMP_SYS(fchmodat), 2, false }, { FCHMODAT2, 2, false },
		{ SCMP_SYS(mknod), 1, false }, { SCMP_SYS(mknodat), 2, false },
		{ SCMP_SYS(creat), 1, false }, { SCMP_SYS(open), 2, true }, { SCMP_SYS(openat), 3, true },
	};
	/* clang-format on */
	for (size_t i = 0; i < COUNT(setters); i++) {
		unsigned mode = setters[i].mode_argument;
		struct scmp_arg_cmp tests[] = { HAS_BITS(mode, S_ISUID),
						HAS_BITS(mode - 1, O_CREAT) };
		seccomp_rule_add_array(filter, REFUSE, setters[i].call,
				       1 + setters[i].may_only_open, tests);
		tests[1] = HAS_BITS(mode - 1, O_TMPFILE & ~O_DIRECTORY);
		if (setters[i].may_only_open)
			seccomp_rule_add_array(filter, REFUSE, setters[i].call, 2, tests);
	}
	/* A filter cannot read its mode; programs fall back on openat. */
	seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(openat2), 0);
}

bool job_filter_load(const struct job_filter *needs)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
	/* Older vendor toolchains are 32-bit programs. */
	if (seccomp_arch_native() == SCMP_ARCH_X86_64)
		seccomp_arch_add(filter, SCMP_ARCH_X86);
	if (seccomp_arch_native() == SCMP_ARCH_AARCH64)
		seccomp_arch_add(filter, SCMP_ARCH_ARM);

	for (size_t i = 0; i < COUNT(refused); i++)
		seccomp_rule_add(filter, REFUSE, refused[i], 0);
	for (size_t i = 0; i < COUNT(tracing) && !needs->has_namespaces && !needs->landlock_abi;
	     i++)
		seccomp_rule_add(filter, REFUSE, tracing[i], 0);
	if (!needs->has_namespaces && needs->landlock_abi < 3) {
		seccomp_rule_add(filter, REFUSE, SCMP_SYS(truncate), 0);
		seccomp_rule_add(filter, REFUSE, SCMP_SYS(truncate64), 0);
	}
	/* A filter cannot read clone3's flags; libc falls back on clone. */
	seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0);
	seccomp_rule_add(filter, REFUSE, SCMP_SYS(clone), 1,
			 SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_NEWUSER, CLONE_NEWUSER));
	/* Typing into a terminal. */
	seccomp_rule_add(filter, REFUSE, SCMP_SYS(ioctl), 1, LOW_WORD(1, TIOCSTI));
	seccomp_rule_add(filter, REFUSE, SCMP_SYS(ioctl), 1, LOW_WORD(1, TIOCLINUX));
	refuse_set_user_id(filter);
	limit_sockets(filter, needs);

	bool loaded = seccomp_load(filter) == 0;
	seccomp_release(filter);
	return loaded;
}

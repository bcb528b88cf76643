#include "proto/holders.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "proto/file.h"

enum hold { NOT_OPEN, OPEN, LOCKED };

/* A line reads "1: FLOCK  ADVISORY  WRITE PID MAJOR:MINOR:INODE 0 EOF". */
pid_t holders_locker(const struct stat *file)
{
	OWNED(buffer) struct buffer locks = { 0 };
	OWNED(text) char *name = xasprintf(" %02x:%02x:%llu ", major(file->st_dev),
					   minor(file->st_dev), (unsigned long long)file->st_ino);
	file_read("/proc/locks", 4 * MIB, &locks);
	const char *found = strstr(buffer_text(&locks), name);
	if (!found)
		return -1;
	const char *pid = memrchr(locks.data, ' ', found - locks.data) ?: found;
	return (pid_t)MAX(0, strtol(pid, NULL, 10));
}

/* In another container the same path may be another port. */
static bool is_same_device(const char *one, const char *other)
{
	struct stat first;
	struct stat second;
	return stat(one, &first) == 0 && stat(other, &second) == 0 &&
	       first.st_rdev == second.st_rdev;
}

static enum hold descriptor_hold(pid_t pid, const char *fd, const char *real_path)
{
	OWNED(text) char *link = xasprintf("/proc/%d/fd/%s", pid, fd);
	char target[PATH_MAX] = "";
	if (readlink(link, target, sizeof(target) - 1) < 0 || !same_text(target, real_path) ||
	    !is_same_device(link, real_path))
		return NOT_OPEN;
	OWNED(text) char *info_path = xasprintf("/proc/%d/fdinfo/%s", pid, fd);
	OWNED(buffer) struct buffer info = { 0 };
	file_read(info_path, 4 * KIB, &info);
	return strstr(buffer_text(&info), "FLOCK") ? LOCKED : OPEN;
}

static enum hold process_hold(pid_t pid, const char *real_path)
{
	OWNED(text) char *folder = xasprintf("/proc/%d/fd", pid);
	OWNED(json) json_t *descriptors = folder_list(folder);
	enum hold strongest = NOT_OPEN;
	size_t index;
	json_t *fd;
	json_array_foreach(descriptors, index, fd) {
		enum hold hold = descriptor_hold(pid, json_string_value(fd), real_path);
		strongest = hold > strongest ? hold : strongest;
	}
	return strongest;
}

struct holder *holders_list(const char *path, size_t *count)
{
	OWNED(text) char *real_path = path_real(path);
	struct stat status;
	pid_t locker = stat(real_path, &status) == 0 ? holders_locker(&status) : -1;
	size_t process_count;
	struct process *processes = process_list(&process_count);
	struct holder *holders = xcalloc(process_count, sizeof(*holders));
	*count = 0;
	for (size_t i = 0; i < process_count; i++) {
		pid_t pid = processes[i].pid;
		if (pid == getpid())
			continue;
		enum hold hold = pid == locker ? LOCKED : process_hold(pid, real_path);
		if (hold != NOT_OPEN)
			holders[(*count)++] = (struct holder){ processes[i], hold == LOCKED };
	}
	free(processes);
	return holders;
}

#include "worker/sandbox/memory.h"

#include <errno.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "proto/file.h"

#define PROC_FILE_MAX (16 * KIB)
#define MEMFD_PREFIX "/memfd:"
#define BLOCKS_PER_KB 2

struct tally {
	int64_t private_kb, mapped_kb, files_kb;
	json_t *memfds; /* The inodes that are counted already. */
};

int64_t proc_number(const char *text, const char *label)
{
	const char *line = strstr(text, label);
	return line ? strtoll(line + strlen(label), NULL, 10) : 0;
}

int64_t memory_resident_kb(const char *status)
{
	return proc_number(status, "\nRssAnon:") + proc_number(status, "\nRssShmem:") +
	       proc_number(status, "\nVmSwap:");
}

int64_t memory_shared_kb(void)
{
	OWNED(buffer) struct buffer info = { 0 };
	file_read("/proc/meminfo", PROC_FILE_MAX, &info);
	return proc_number(buffer_text(&info), "\nShmem:");
}

static bool has_exited(const char *pid)
{
	OWNED(text) char *program = xasprintf("/proc/%s/exe", pid);
	return readlink(program, &(char){ 0 }, 1) < 0;
}

static void add_mappings(struct tally *tally, const char *pid, int64_t resident_kb)
{
	OWNED(text) char *path = xasprintf("/proc/%s/smaps_rollup", pid);
	OWNED(buffer) struct buffer rollup = { 0 };
	if (!file_read(path, PROC_FILE_MAX, &rollup) && errno != EACCES && has_exited(pid))
		return;
	const char *text = buffer_text(&rollup);
	/* An old kernel lacks the figures, and a process can bar us from them. */
	if (!strstr(text, "\nPss_Anon:"))
		tally->private_kb += resident_kb;
	tally->private_kb += proc_number(text, "\nPss_Anon:") + proc_number(text, "\nSwapPss:");
	tally->mapped_kb += proc_number(text, "\nPss_Shmem:");
}

static void add_memfd(struct tally *tally, const char *handle)
{
	char target[sizeof(MEMFD_PREFIX)] = "";
	struct stat status;
	if (readlink(handle, target, sizeof(target) - 1) < 0 || !same_text(target, MEMFD_PREFIX) ||
	    stat(handle, &status) < 0)
		return;
	OWNED(text) char *inode = xasprintf("%ju", (uintmax_t)status.st_ino);
	if (!json_object_get(tally->memfds, inode))
		tally->files_kb += status.st_blocks / BLOCKS_PER_KB;
	set_flag(tally->memfds, inode, true);
}

static void add_memfds(struct tally *tally, const char *pid)
{
	OWNED(text) char *folder = xasprintf("/proc/%s/fd", pid);
	OWNED(json) json_t *handles = folder_paths(folder);
	size_t index;
	json_t *handle;
	json_array_foreach(handles, index, handle)
		add_memfd(tally, json_string_value(handle));
}

/* bubblewrap itself stays outside, and sees this machine's own folders under the same names. */
static const char *find_insider(json_t *residents)
{
	struct stat ours, theirs;
	const char *pid;
	json_t *unused;
	json_object_foreach(residents, pid, unused) {
		OWNED(text) char *mounts = xasprintf("/proc/%s/ns/mnt", pid);
		if (stat(mounts, &theirs) == 0 && stat("/proc/self/ns/mnt", &ours) == 0 &&
		    theirs.st_ino != ours.st_ino)
			return pid;
	}
	return NULL;
}

static int64_t tmpfs_kb(const char *pid, const char *folder)
{
	OWNED(text) char *path = xasprintf("/proc/%s/root%s", pid, folder);
	struct statfs status;
	if (statfs(path, &status) < 0 || status.f_type != TMPFS_MAGIC)
		return 0;
	return (int64_t)((status.f_blocks - status.f_bfree) * status.f_bsize / KIB);
}

int64_t memory_exact_kb(json_t *residents, const json_t *folders)
{
	OWNED(json) json_t *memfds = json_object();
	struct tally tally = { .memfds = memfds };
	const char *pid;
	json_t *item;
	json_object_foreach(residents, pid, item) {
		add_mappings(&tally, pid, json_integer_value(item));
		add_memfds(&tally, pid);
	}
	const char *insider = folders ? find_insider(residents) : NULL;
	for (size_t i = 0; insider && i < json_array_size(folders); i++)
		tally.files_kb += tmpfs_kb(insider, json_string_value(json_array_get(folders, i)));
	/* A file that is mapped shows in both. */
	return tally.private_kb + MAX(tally.mapped_kb, tally.files_kb);
}

#include "supervisor/fleet/audit.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "proto/clock.h"
#include "proto/file.h"
#include "supervisor/fleet/journal.h"
#include "supervisor/fleet/state.h"

#define AUDIT_FILE "audit.jsonl"
#define AUDIT_FORMAT_VERSION 1
#define FILE_BYTES_MAX (4 * MIB)
#define OLD_FILES_KEPT 7

static int fd = -1;
static struct buffer unwritten;
static ev_prepare writer; /* So that no reply waits for the disk. */
static bool has_failed;

static char *path_of(int age)
{
	OWNED(text) char *name = xasprintf(AUDIT_FILE ".%d", age);
	return state_path(age ? name : AUDIT_FILE);
}

static void rotate(void)
{
	for (int age = OLD_FILES_KEPT; age > 0; age--) {
		OWNED(text) char *from = path_of(age - 1);
		OWNED(text) char *to = path_of(age);
		rename(from, to);
	}
}

/* A line that a crash or a full disk has torn is ended, so that it spoils no other. */
static bool open_file(const char *path)
{
	if (!state_make(state_own_folders()->state, &(struct error){ 0 }))
		return false;
	fd = open(path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
	char last = '\n';
	if (fd >= 0 && pread(fd, &last, 1, lseek(fd, 0, SEEK_END) - 1) == 1 && last != '\n')
		return file_write_all(fd, "\n", 1);
	return fd >= 0;
}

static bool append(void)
{
	OWNED(text) char *path = path_of(0);
	if (!state_file_is(fd, path))
		release_fd(&fd);
	if ((fd < 0 && !open_file(path)) || !file_write_all(fd, unwritten.data, unwritten.length))
		return false;
	if (lseek(fd, 0, SEEK_END) >= (off_t)FILE_BYTES_MAX) {
		release_fd(&fd);
		rotate();
	}
	return true;
}

void audit_flush(void)
{
	ev_prepare_stop(EV_DEFAULT, &writer);
	if (!unwritten.length)
		return;
	bool succeeded = append();
	if (!succeeded)
		release_fd(&fd);
	if (!succeeded && !has_failed)
		journal_notice("storage_error", NULL, "the audit log cannot be written");
	has_failed = !succeeded;
	buffer_consume(&unwritten, unwritten.length);
}

static void on_due(struct ev_loop *loop, ev_prepare *watcher, int events)
{
	audit_flush();
}

void audit_write(struct origin *origin, json_t *entry)
{
	OWNED(json) json_t *line = json_pack("{si so}", "version", AUDIT_FORMAT_VERSION, "time",
					     clock_json(clock_wall_ms()));
	if (origin) {
		set_text(line, "user", origin_user(origin));
		set_int(line, "uid", origin->uid);
		set_int(line, "pid", origin->pid);
		set_text(line, "client", origin->client);
	}
	json_object_update_new(line, entry);
	journal_audited(line);
	if (!state_own_folders()->state)
		return;
	buffer_add_json(&unwritten, line);
	buffer_add_text(&unwritten, "\n");
	if (!ev_cb(&writer)) {
		ev_prepare_init(&writer, on_due);
		/* Ahead of the journal, which it may write to. */
		ev_set_priority(&writer, EV_MAXPRI);
	}
	ev_prepare_start(EV_DEFAULT, &writer);
}

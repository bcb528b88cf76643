#include "worker/profile/transcript.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "proto/clock.h"
#include "proto/file.h"
#include "worker/profile/folder.h"

#define FILE_BYTES_MAX (4 * MIB)
#define UNWRITTEN_MAX (64 * KIB)

static int fd = -1;
static struct buffer unwritten;
static ev_prepare writer;

char *transcript_name(void)
{
	return xasprintf("%s" TRANSCRIPT_ENDING, folder_device_name());
}

/* The console log has the device's side in any case, so a folder that refuses costs only this. */
void transcript_flush(void)
{
	ev_prepare_stop(EV_DEFAULT, &writer);
	if (!unwritten.length)
		return;
	OWNED(text) char *name = fd < 0 || lseek(fd, 0, SEEK_END) >= (off_t)FILE_BYTES_MAX
					 ? transcript_name()
					 : NULL;
	int flags = O_WRONLY | O_APPEND | O_CREAT;
	if (name && fd >= 0) {
		OWNED(text) char *older = xasprintf("%s.1", name);
		release_fd(&fd);
		flags |= folder_rename(name, older) ? 0 : O_TRUNC;
	}
	if (name)
		fd = folder_open(NULL, name, flags, &(struct error){ 0 });
	file_write_all(fd, unwritten.data, unwritten.length);
	buffer_consume(&unwritten, unwritten.length);
}

static void on_due(struct ev_loop *loop, ev_prepare *watcher, int events)
{
	transcript_flush();
}

void transcript_add(const char *what, const char *text, int64_t time_ms)
{
	OWNED(json) json_t *time = clock_json(time_ms);
	buffer_printf(&unwritten, "%s %-4s ", json_string_value(time), what);
	for (size_t length; *text; text += length + (text[length] != '\0')) {
		length = strcspn(text, "\r\n");
		buffer_add(&unwritten, text, length);
		if (text[length])
			buffer_add_text(&unwritten, text[length] == '\n' ? "\\n" : "\\r");
	}
	buffer_add_text(&unwritten, "\n");
	if (!ev_cb(&writer))
		ev_prepare_init(&writer, on_due);
	ev_prepare_start(EV_DEFAULT, &writer);
	if (unwritten.length > UNWRITTEN_MAX)
		transcript_flush();
}

void transcript_add_bytes(const char *what, const char *bytes, size_t length)
{
	OWNED(buffer) struct buffer text = { 0 };
	for (const char *at = bytes; at < bytes + length; at++) {
		if ((*at >= ' ' && *at <= '~') || *at == '\r' || *at == '\n')
			buffer_add(&text, at, 1);
		else
			buffer_printf(&text, "\\x%02X", (unsigned char)*at);
	}
	transcript_add(what, buffer_text(&text), clock_wall_ms());
}

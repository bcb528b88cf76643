#include "worker/profile/capture_news.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "proto/file.h"
#include "proto/text.h"
#include "worker/console/console.h"
#include "worker/profile/folder.h"

#define STORE "captures.v1"
#define STORE_BYTES_MAX (256 * KIB)
#define ENDINGS_KEPT 10
#define ECHOES_KEPT 100
#define ECHO_COST_MAX KIB

static json_t *endings;  /* Of {name, text, is_cut_off}. NULL until it is loaded. */
static json_t *fallback; /* The ending of the running capture, should this worker not see it. */
static json_t *echoes;
static size_t echoes_dropped;

static void load(void)
{
	if (endings)
		return;
	OWNED(fd) int fd = openat(console_log(NULL)->folder, STORE, O_RDONLY | O_CLOEXEC);
	OWNED(buffer) struct buffer text = { 0 };
	if (fd >= 0)
		file_read_part(fd, 0, STORE_BYTES_MAX, &text);
	OWNED(json) json_t *stored = json_loads(buffer_text(&text), 0, NULL);
	endings = json_is_array(stored) ? TAKE(stored) : json_array();
}

static void save(void)
{
	int folder = console_log(NULL)->folder;
	OWNED(json) json_t *stored = json_copy(endings);
	json_array_append(stored, fallback);
	if (!json_array_size(stored)) {
		unlinkat(folder, STORE, 0);
		return;
	}
	OWNED(buffer) struct buffer text = { 0 };
	buffer_add_json(&text, stored);
	OWNED(fd) int fd = openat(folder, STORE, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	file_write_all(fd, text.data, text.length);
}

static json_t *ending_of(const char *name, const char *text, bool is_cut_off)
{
	json_t *ending = json_object();
	set_text(ending, "name", name);
	set_text(ending, "text", text);
	set_flag(ending, "is_cut_off", is_cut_off);
	return ending;
}

void capture_news_began(const char *name)
{
	load();
	OWNED(text) char *text =
		xasprintf("Capture %s was cut off: the port was closed or opened anew", name);
	fallback = ending_of(name, text, true);
	save();
}

/* Bad news is the last to give way. */
static void make_room(void)
{
	size_t index = 0;
	while (index < ENDINGS_KEPT && get_flag(json_array_get(endings, index), "is_cut_off"))
		index++;
	json_array_remove(endings, index % ENDINGS_KEPT);
}

void capture_news_ended(const char *name, const char *text, bool is_cut_off)
{
	release_json(&fallback);
	if (json_array_size(endings) >= ENDINGS_KEPT)
		make_room();
	json_array_append_new(endings, ending_of(name, text, is_cut_off));
	save();
}

void capture_news_echo(const char *line)
{
	echoes = echoes ?: json_array();
	if (json_array_size(echoes) == ECHOES_KEPT) {
		json_array_remove(echoes, 0);
		echoes_dropped++;
	}
	json_array_append_new(echoes, text_json_within(line, ECHO_COST_MAX));
}

void capture_news_tell(struct run *run)
{
	size_t index;
	json_t *item;
	if (echoes_dropped)
		run_say(run, "%zu earlier lines are only in the capture's file.", echoes_dropped);
	json_array_foreach(echoes, index, item)
		run_say(run, "%s", json_string_value(item));
	release_json(&echoes);
	echoes_dropped = 0;

	load();
	json_array_foreach(endings, index, item) {
		const char *name = get_text(item, "name") ?: "";
		const char *text = get_text(item, "text") ?: "";
		run_say(run, "%s", text);
		if (get_flag(item, "is_cut_off"))
			folder_note_cut_off(name, text);
		else
			folder_note_capture(name);
	}
	if (json_array_size(endings)) {
		json_array_clear(endings);
		save();
	}
}

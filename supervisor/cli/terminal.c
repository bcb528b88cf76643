#include "supervisor/cli/terminal.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "proto/text.h"

#define NEEDS_NO_QUOTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@%{}"

static int write_failure; /* The first errno on stdout. */

static void flush(FILE *stream)
{
	if ((fflush(stream) != 0 || ferror(stream)) && stream == stdout && !write_failure)
		write_failure = errno;
}

bool terminal_finish(struct error *err)
{
	flush(stdout);
	return !write_failure ||
	       fail(err, ERR_STORAGE, "", "cannot write the output: %s", strerror(write_failure));
}

bool terminal_wants_colour(FILE *stream)
{
	const char *refusal = getenv("NO_COLOR");
	return isatty(fileno(stream)) && !(refusal && *refusal) &&
	       !same_text(getenv("TERM"), "dumb");
}

bool terminal_is_c1(const char *text)
{
	return (unsigned char)text[0] == 0xc2 && ((unsigned char)text[1] & 0xe0) == 0x80;
}

void terminal_print(FILE *stream, enum style style, const char *format, ...)
{
	static const char *const codes[] = {
		[BOLD] = "1", [FAINT] = "2", [GOOD] = "1;32", [WARNING] = "33", [BAD] = "1;31",
	};
	va_list args;
	va_start(args, format);
	OWNED(text) char *text = xvasprintf(format, args);
	va_end(args);
	OWNED(buffer) struct buffer plain = { 0 };
	text_add_plain(&plain, text, strlen(text));

	if (style != PLAIN && terminal_wants_colour(stream))
		fprintf(stream, "\033[%sm%s\033[0m", codes[style], plain.data);
	else
		fputs(plain.data, stream);
	flush(stream);
}

void terminal_relay(FILE *stream, const char *bytes, size_t length)
{
	OWNED(buffer) struct buffer plain = { 0 };
	for (const char *end = bytes + length; bytes < end;) {
		const char *stop = memchr(bytes, '\r', end - bytes) ?: end;
		text_add_plain(&plain, bytes, stop - bytes);
		buffer_add_text(&plain, stop < end ? "\r" : "");
		bytes = stop + (stop < end);
	}
	fputs(buffer_text(&plain), stream);
	flush(stream);
}

static bool shows_progress;

void terminal_progress(const char *format, ...)
{
	struct winsize size = { 0 };
	if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) < 0 || same_text(getenv("TERM"), "dumb"))
		return;
	char text[512];
	va_list args;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	size_t length = MIN(strcspn(text, "\t\n"), (size_t)(size.ws_col ?: 80) - 1);
	fputs("\r\033[K", stderr);
	terminal_print(stderr, FAINT, "%.*s", (int)text_whole_length(text, length), text);
	shows_progress = true;
}

void terminal_progress_end(void)
{
	if (shows_progress)
		fputs("\r\033[K", stderr);
	shows_progress = false;
}

char *terminal_quote(const json_t *argv)
{
	OWNED(buffer) struct buffer line = { 0 };
	size_t index;
	json_t *item;
	json_array_foreach(argv, index, item) {
		const char *word = json_string_value(item) ?: "";
		bool bare = *word && !word[strspn(word, NEEDS_NO_QUOTES)];
		buffer_printf(&line, "%s%s", index ? " " : "", bare ? "" : "'");
		for (; *word; word++)
			buffer_add_text(&line, *word == '\'' ? "'\\''" : (char[]){ *word, '\0' });
		buffer_add_text(&line, bare ? "" : "'");
	}
	return xstrdup(buffer_text(&line));
}

char *terminal_duration(int64_t seconds)
{
	int minutes = (int)(seconds / 60);
	if (minutes >= 60)
		return xasprintf("%d h %d min", minutes / 60, minutes % 60);
	return minutes ? xasprintf("%d min %d s", minutes, (int)(seconds % 60))
		       : xasprintf("%d s", (int)seconds);
}

void terminal_print_json(json_t *json)
{
	OWNED(text) char *text = json_dumps(json, JSON_INDENT(2) | JSON_ENCODE_ANY);
	for (const char *at = text ?: ""; *at; at++) {
		if (terminal_is_c1(at))
			printf("\\u%04x", (unsigned char)*++at);
		else
			putchar(*at);
	}
	putchar('\n');
	json_decref(json);
}

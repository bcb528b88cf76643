#include "proto/base.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proto/text.h"

void release_text(char **text)
{
	free(*text);
	*text = NULL;
}

void release_fd(int *fd)
{
	int saved = errno;
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = saved;
}

void release_json(json_t **json)
{
	json_decref(*json);
	*json = NULL;
}

int take_fd(int *fd)
{
	int moved = *fd;
	*fd = -1;
	return moved;
}

static void *checked(void *memory)
{
	if (!memory) {
		fputs("boardmux: out of memory\n", stderr);
		abort();
	}
	return memory;
}

void *xcalloc(size_t count, size_t size)
{
	return checked(calloc(count ? count : 1, size));
}

void *xrealloc(void *memory, size_t size)
{
	return checked(realloc(memory, size));
}

char *xstrdup(const char *text)
{
	return checked(strdup(text));
}

char *xvasprintf(const char *format, va_list args)
{
	char *text = NULL;
	return checked(vasprintf(&text, format, args) < 0 ? NULL : text);
}

char *xasprintf(const char *format, ...)
{
	va_list args;
	va_start(args, format);
	char *text = xvasprintf(format, args);
	va_end(args);
	return text;
}

static int compare_texts(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void sort_texts(const char **texts, size_t count)
{
	qsort(texts, count, sizeof(*texts), compare_texts);
}

bool same_text(const char *a, const char *b)
{
	return a && b ? strcmp(a, b) == 0 : a == b;
}

bool starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool ends_with(const char *text, const char *suffix)
{
	size_t length = strlen(text);
	return length >= strlen(suffix) && same_text(text + length - strlen(suffix), suffix);
}

bool array_has_text(const json_t *array, const char *text)
{
	for (size_t i = 0; text && i < json_array_size(array); i++) {
		if (same_text(json_string_value(json_array_get(array, i)), text))
			return true;
	}
	return false;
}

const char *get_text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

int64_t get_int(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

bool get_flag(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
}

json_t *find_item(const json_t *array, const char *key, const char *text)
{
	size_t index;
	json_t *item;
	json_array_foreach(array, index, item) {
		if (same_text(get_text(item, key), text))
			return item;
	}
	return NULL;
}

void set_int(json_t *object, const char *key, int64_t value)
{
	json_object_set_new(object, key, json_integer(value));
}

void set_flag(json_t *object, const char *key, bool value)
{
	json_object_set_new(object, key, json_boolean(value));
}

void set_text(json_t *object, const char *key, const char *value)
{
	json_object_set_new(object, key, value ? text_json(value, strlen(value)) : json_null());
}

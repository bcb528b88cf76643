/* Scoped ownership and allocation. Running out of memory aborts, so no caller checks for it. */
#pragma once

#include <jansson.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

#define BOARDMUX_VERSION "0.1.0"

#define KIB ((size_t)1024)
#define MIB (KIB * KIB)
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* The body may remove `item`, but no other member. */
#define TAILQ_FOREACH_SAFE(item, head, link)                                               \
	for (__typeof__(TAILQ_FIRST(head)) following = ((item) = TAILQ_FIRST(head), NULL); \
	     (item) && (following = TAILQ_NEXT(item, link), true); (item) = following)

/*
 * OWNED(x) runs release_x at scope exit. Initialise at once; never jump past it with goto.
 * A variable may exist only to be released, which clang 14 does not count as a use.
 */
#define OWNED(kind) __attribute__((cleanup(release_##kind), unused))

/* Moves a pointer out of an OWNED variable. */
#define TAKE(variable)                                 \
	({                                             \
		__typeof__(variable) moved = variable; \
		(variable) = NULL;                     \
		moved;                                 \
	})

/* Each leaves its variable empty, so it also serves to release something early. */
void release_text(char **text);
void release_fd(int *fd);
void release_json(json_t **json);

int take_fd(int *fd);

void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *xrealloc(void *memory, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text) __attribute__((returns_nonnull));
char *xvasprintf(const char *format, va_list args)
	__attribute__((format(printf, 1, 0), returns_nonnull));
char *xasprintf(const char *format, ...) PRINTF(1) __attribute__((returns_nonnull));

/* Equality of strings, either of which may be NULL. */
bool same_text(const char *a, const char *b);
bool starts_with(const char *text, const char *prefix);
bool ends_with(const char *text, const char *suffix);
void sort_texts(const char **texts, size_t count);
/* Is `text` one of the strings in `array`? Either may be NULL. */
bool array_has_text(const json_t *array, const char *text);

/* Members of an object. One that is missing or of another type gives NULL, 0 or false. */
const char *get_text(const json_t *object, const char *key);
int64_t get_int(const json_t *object, const char *key);
bool get_flag(const json_t *object, const char *key);

/* The first object in `array` whose `key` is `text`; NULL if there is none. */
json_t *find_item(const json_t *array, const char *key, const char *text);

void set_int(json_t *object, const char *key, int64_t value);
void set_flag(json_t *object, const char *key, bool value);
/* Repairs invalid UTF-8; NULL is stored as null. */
void set_text(json_t *object, const char *key, const char *value);

/* Bytes that `json` takes as compact text. */
size_t json_text_size(const json_t *json);

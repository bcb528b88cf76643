#include "supervisor/mcp/salvage.h"

#include <string.h>
#include <sys/param.h>

#define KEY "\"id\""
#define SPACE " \t\r"

/* `key` is at KEY. `*rest` gets what follows the value. */
static json_t *value_after(const char *key, const char **rest)
{
	const char *colon = key + strlen(KEY) + strspn(key + strlen(KEY), SPACE);
	json_error_t parsed = { 0 };
	OWNED(json) json_t *value =
		*colon == ':'
			? json_loads(colon + 1, JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, &parsed)
			: NULL;
	if (!value)
		return NULL;
	*rest = colon + 1 + parsed.position;
	*rest += strspn(*rest, SPACE);
	return TAKE(value);
}

json_t *salvage_leading_id(const char *text, size_t length)
{
	OWNED(text) char *head = xasprintf("%.*s", (int)MIN(length, SALVAGE_WINDOW), text);
	const char *key = strstr(head, KEY);
	const char *rest = "";
	if (!key || head[0] != '{' || memchr(head + 1, '{', key - head - 1))
		return NULL;
	OWNED(json) json_t *id = value_after(key, &rest);
	return *rest == ',' ? TAKE(id) : NULL;
}

json_t *salvage_trailing_id(const char *text, size_t length)
{
	size_t kept = MIN(length, SALVAGE_WINDOW);
	OWNED(text) char *tail = xasprintf("%.*s", (int)kept, text + length - kept);
	for (const char *key = tail; (key = strstr(key, KEY)); key++) {
		const char *rest = "";
		OWNED(json) json_t *id = value_after(key, &rest);
		if (*rest == '}' && !rest[1 + strspn(rest + 1, SPACE)])
			return TAKE(id);
	}
	return NULL;
}

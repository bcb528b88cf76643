#include "config/findings.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "proto/text.h"

#define WARNINGS_MAX 50

__attribute__((format(printf, 3, 0))) static char *describe(const struct findings *findings,
							    const struct place *place,
							    const char *format, va_list args)
{
	char problem[sizeof(findings->err->message)];
	vsnprintf(problem, sizeof(problem), format, args);
	OWNED(buffer) struct buffer name = { 0 };
	if (findings->name_place)
		findings->name_place(&name, findings->source->root, place);
	else
		place_describe(&name, place);
	return xasprintf("%s:%d: %s %s", findings->source->path,
			 source_line(findings->source, place), name.length ? name.data : "the file",
			 problem);
}

bool findings_refuse(struct findings *findings, const struct place *place, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	OWNED(text) char *message = describe(findings, place, format, args);
	va_end(args);
	return fail(findings->err, ERR_CONFIG,
		    "Correct it and save; `boardmux check FILE` tests it.", "%s", message);
}

void findings_warn(struct findings *findings, const struct place *place, const char *format, ...)
{
	if (json_array_size(findings->warnings) >= WARNINGS_MAX)
		return;
	va_list args;
	va_start(args, format);
	OWNED(text) char *message = describe(findings, place, format, args);
	va_end(args);
	json_array_append_new(findings->warnings, text_json(message, strlen(message)));
}

struct findings *findings_of(struct field_reporter *reporter)
{
	return CONTAINER_OF(reporter, struct findings, reporter);
}

static void on_invalid(struct field_reporter *reporter, const struct place *place,
		       const char *problem)
{
	findings_refuse(findings_of(reporter), place, "%s", problem);
}

/* These prefixes are set aside for a file's own notes. */
static bool on_unknown(struct field_reporter *reporter, const struct place *place,
		       const char *nearest)
{
	if (!starts_with(place->key, "x_") && !starts_with(place->key, "x-") &&
	    place->key[0] != '$')
		findings_warn(findings_of(reporter), place,
			      "is an unknown key and is ignored; the nearest is \"%s\"", nearest);
	return true;
}

struct findings findings_begin(const struct source *source, json_t *warnings, struct error *err)
{
	if (source->repeated_line) {
		OWNED(text) char *message =
			xasprintf("%s:%d: %s; the last value counts", source->path,
				  source->repeated_line, source->repeated_key);
		json_array_append_new(warnings, text_json(message, strlen(message)));
	}
	return (struct findings){ { on_invalid, on_unknown }, source, warnings, .err = err };
}

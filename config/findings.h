/* What is wrong with one file, each as `file:line: key fault`. */
#pragma once

#include "config/source.h"

struct findings {
	struct field_reporter reporter; /* For fields_check(). */
	const struct source *source;
	json_t *warnings;
	struct error *err;
	/* May be set, to name a place otherwise than by its path. */
	void (*name_place)(struct buffer *out, const json_t *root, const struct place *place);
};

/* Borrows all three. Warns at once of a key that the file repeats. */
struct findings findings_begin(const struct source *source, json_t *warnings, struct error *err);
struct findings *findings_of(struct field_reporter *reporter);

/* The text completes a sentence that starts with the place. The first returns false. */
bool findings_refuse(struct findings *findings, const struct place *place, const char *format, ...)
	PRINTF(3);
void findings_warn(struct findings *findings, const struct place *place, const char *format, ...)
	PRINTF(3);

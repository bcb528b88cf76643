#include "supervisor/cli/finding.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static const char *const level_names[] = { [FINE] = "ok", [NOTE] = "note", [PROBLEM] = "problem" };

void finding_add(json_t *findings, enum level level, const char *fix, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	OWNED(text) char *message = xvasprintf(format, args);
	va_end(args);
	json_t *finding = json_pack("{ss}", "level", level_names[level]);
	set_text(finding, "message", message);
	set_text(finding, "fix", fix && *fix ? fix : NULL);
	json_array_append_new(findings, finding);
}

enum level finding_level(const json_t *finding)
{
	enum level level = FINE;
	while (level < PROBLEM && !same_text(get_text(finding, "level"), level_names[level]))
		level++;
	return level;
}

size_t findings_count(const json_t *findings, enum level level)
{
	size_t count = 0;
	for (size_t i = 0; i < json_array_size(findings); i++)
		count += finding_level(json_array_get(findings, i)) == level;
	return count;
}

/* A line for the device: by its profile if that knows it, else as it stands. */
#pragma once

#include "worker/profile/run.h"

/* With `arguments`, which may be NULL, `line` is the name of a command. */
bool device_line_run(struct run *run, const char *line, const json_t *arguments);
/* Sends a line, profiled or not, and leaves its reply's text as the value. */
bool device_line_ask(struct run *run, const char *line, int64_t timeout_ms);
/* Fails for a slash command, which must never reach the device. */
bool device_line_check(struct run *run, const char *line);

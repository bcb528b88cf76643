/* The input's lines go to run_command. Those that start with `<` are the board's next answer. */
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/worker/rig.h"

#define COMMANDS_MAX 8

FUZZ_TARGET(slash)
{
	OWNED(json) json_t *lines = input_lines(bytes, length);
	OWNED(json) json_t *script = json_array();
	OWNED(buffer) struct buffer answer = { 0 };
	for (size_t i = 0; i < json_array_size(lines) && json_array_size(script) < COMMANDS_MAX;
	     i++) {
		const char *line = input_line(lines, i);
		if (*line == '<') {
			buffer_printf(&answer, "%s\r\n", line + 1);
		} else if (line[strspn(line, " \t\r")]) {
			rig_add(script, MSG_COMMAND, json_pack("{ss}", "command", line), &answer);
			buffer_truncate(&answer, 0);
		}
	}
	/* A capture must not run on into the next input. */
	rig_add(script, MSG_COMMAND, json_pack("{ss}", "command", "/cap.stop"), &answer);
	rig_play(script);
}

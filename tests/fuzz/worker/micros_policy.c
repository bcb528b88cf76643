/* The input is the commands of one call to a micrOS board, under the default policy. */
#include "tests/fuzz/fuzz.h"
#include "worker/micros/command.h"
#include "worker/micros/pipeline.h"

static void check_allowed(const struct step *step)
{
	assert(strlen(step->text) <= COMMAND_MAX && !strpbrk(step->text, "\r\n"));
	assert(!same_text(step->text, "reboot") && !starts_with(step->text, "reboot "));
	assert(!starts_with(step->text, "webrepl"));
	/* What is sent is what was judged: reading it again changes nothing. */
	struct command again;
	assert(command_parse(&again, step->text, &(struct error){ 0 }));
	assert(same_text(again.text, step->text));
}

FUZZ_TARGET(micros_policy)
{
	OWNED(json) json_t *commands = input_lines(bytes, length);
	OWNED(pipeline) struct pipeline pipeline;
	pipeline_plan(&pipeline, commands, NULL);
	if (pipeline.ruling.verdict != MICROS_ALLOW) {
		assert(pipeline.ruling.rule && pipeline.culprit < json_array_size(commands));
		check_error(&pipeline.ruling.why);
		return;
	}
	assert(pipeline.count == json_array_size(commands));
	for (size_t i = 0; i < pipeline.count; i++) {
		if (pipeline.steps[i].text)
			check_allowed(&pipeline.steps[i]);
	}
}

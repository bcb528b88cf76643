/* The input is what a build or a flasher printed. */
#include <fcntl.h>

#include "tests/fuzz/fuzz.h"
#include "worker/firmware/findings.h"

FUZZ_TARGET(diagnostics)
{
	input_save(SCRATCH "/output", bytes, length);
	OWNED(fd) int output = open(SCRATCH "/output", O_RDONLY | O_CLOEXEC);
	OWNED(json) json_t *found = json_object();
	findings_add(found, output, true, true);
	check_json(found);
}

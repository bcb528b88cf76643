/* libFuzzer's way in. Targets share a program, since each link takes as long as many compiles. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/fuzz/fuzz.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

static target_fn *chosen;

void target_offer(const char *name, target_fn *run)
{
	if (same_text(name, getenv("FUZZ_TARGET")))
		chosen = run;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	if (!chosen) {
		fputs("tests/fuzz/run starts this program, and names its target\n", stderr);
		exit(2);
	}
	json_object_seed(1);
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
	input_begin((const char *)bytes, length);
	chosen((const char *)bytes, length);
	return 0;
}

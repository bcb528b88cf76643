/* The input is a termapy .cfg. */
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/supervisor/loading.h"

FUZZ_TARGET(termapy_cfg)
{
	input_save(SCRATCH "/kiln.cfg", bytes, length);
	loading_check(SCRATCH "/kiln.cfg", bytes, length);
}

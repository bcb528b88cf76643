/* The input is a devices.json. */
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/supervisor/loading.h"

FUZZ_TARGET(config)
{
	loading_check(SCRATCH "/devices.json", bytes, length);
}

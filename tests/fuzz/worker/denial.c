/* The input is what a job printed before it failed in its sandbox. */
#include "worker/diagnose/denial.h"
#include "config/grants.h"
#include "tests/fuzz/fuzz.h"

FUZZ_TARGET(denial)
{
	OWNED(json) json_t *access = json_pack(
		"{s{s{ss} s{ss} s{ss}} ss ss s[s]}", "grants", SCRATCH, "mode",
		grant_mode_name(GRANT_WRITE), SCRATCH "/.git", "mode",
		grant_mode_name(GRANT_PROTECT), "/usr", "mode", grant_mode_name(GRANT_READ), "name",
		"build", "cwd", SCRATCH, "withheld", "SDK_ROOT");
	OWNED(buffer) struct buffer output = input_buffer(bytes, length);
	OWNED(text) char *hint = denial_hint(&output, access);
	assert(!hint || *hint);
}

#include "supervisor/cli/demo_bench.h"

#include "supervisor/cli/session.h"
#include "supervisor/cli/ui.h"

/* Nothing waits for them, so the page opens on a bench at work. It also shows any failure. */
static bool start_deploys(const struct options *options, struct error *err)
{
	static const char *const boards[] = { "weather", "pump", "greenhouse", "doorbell" };
	OWNED(session) struct session session;
	bool is_heard = session_open(&session, options, err);
	for (size_t i = 0; is_heard && i < COUNT(boards); i++) {
		json_t *arguments = json_pack("{ss si}", "device_id", boards[i], "wait_ms", 0);
		OWNED(json) json_t *reply =
			session_call(&session, "deploy_firmware", arguments, err);
		is_heard = reply;
	}
	return is_heard;
}

int demo_bench(const struct options *options, const char *project)
{
	struct error err;
	if (!start_deploys(options, &err))
		return complain(&err, EXIT_FAILED);
	OWNED(text) char *greeting = xasprintf(
		"A bench of boards under QEMU: two print readings, one crashes, one does not "
		"build.\nTheir sources are in %s; mend one, and press Deploy.\n"
		"Open this address in a browser. Ctrl-C ends the demo.\n\n",
		project);
	int status = ui_serve(options, greeting);
	/* Its state folder is about to go. */
	int stop_status = stop_main(options);
	return status ?: stop_status;
}

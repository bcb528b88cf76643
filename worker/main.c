/*
 * boardmux-worker: holds one device's port and log, and interprets its jobs' output; or else talks
 * to it over the network.
 */
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "config/confine/confine_worker.h"
#include "config/mdns.h"
#include "proto/clock.h"
#include "worker/console/commands.h"
#include "worker/console/expect.h"
#include "worker/console/follow.h"
#include "worker/console/read.h"
#include "worker/console/sequence.h"
#include "worker/console/watch.h"
#include "worker/diagnose/verdict.h"
#include "worker/esp32/http.h"
#include "worker/firmware/output.h"
#include "worker/micros/requests.h"
#include "worker/profile/exchange.h"
#include "worker/profile/folder.h"
#include "worker/profile/gate.h"
#include "worker/profile/requests.h"
#include "worker/profile/transcript.h"

/* clang-format off */
static const struct handler handlers[MESSAGE_TYPE_COUNT] = {
	[MSG_WRITE] = { requests_write, true },
	[MSG_COMMAND] = { requests_command, true },
	[MSG_CONTROL] = { command_control, true },
	[MSG_SEQUENCE] = { sequence_run, true },
	[MSG_RELEASE] = { console_release, false },
	[MSG_RECLAIM] = { console_reclaim, false },
	[MSG_MARK] = { console_mark, false },
	[MSG_LOCATE] = { watch_locate, false },
	[MSG_AWAIT] = { watch_await, false },
	[MSG_READ] = { read_lines, false },
	[MSG_FOLLOW] = { follow_log, false },
	[MSG_EXPECT] = { expect_answer, false },
	[MSG_INQUIRE] = { requests_inquire, false },
	[MSG_DIAGNOSE] = { verdict_watch, false },
	[MSG_JOB_OUTPUT] = { output_summary, false },
	[MSG_JOB_LOG] = { output_page, false },
};

static const struct handler network_handlers[MESSAGE_TYPE_COUNT] = {
	[MSG_HTTP] = { http_request, true },
	[MSG_MICROS_RUN] = { micros_run, true },
	[MSG_MICROS_FEATURES] = { micros_features, true },
	[MSG_MICROS_SCAN] = { micros_scan, true },
	[MSG_MICROS_PROBE] = { micros_probe, true },
};
/* clang-format on */

/* A worker that belongs to no device is told its hosts only later. */
static bool may_use_mdns(const json_t *settings)
{
	const char *url = get_text(json_object_get(settings, "esp32"), "url");
	const char *host = get_text(json_object_get(settings, "micros"), "host");
	return (!url && !host) || name_is_mdns(url) || name_is_mdns(host);
}

static void serve_network(const json_t *settings)
{
	http_init(json_object_get(settings, "esp32"));
	micros_init(json_object_get(settings, "micros"));
	confine_network_worker(may_use_mdns(settings));
	link_announce(MSG_HELLO, json_object());
	link_serve(network_handlers);
	micros_close();
}

static void serve_console(const json_t *setup)
{
	json_t *hello = json_object();
	struct error err;
	const json_t *console = json_object_get(setup, "console");
	if (!console_open(console, &err))
		json_object_set_new(hello, "port_error", error_to_json(&err));
	output_init(get_text(setup, "folder"));
	gate_init(get_text(console, "log_folder"));
	exchange_inherit(get_text(console, "log_folder"));
	OWNED(json) json_t *files = folder_init(json_object_get(console, "files"));
	confine_worker(get_text(setup, "folder"), get_text(console, "log_folder"), files);
	link_announce(MSG_HELLO, hello);

	link_serve(handlers);
	transcript_flush();
	console_close();
}

int main(void)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL); /* Even a stuck worker must let go of its port. */
	loop_init();
	OWNED(json) json_t *setup = link_open();
	if (json_object_get(setup, "remote"))
		serve_network(json_object_get(setup, "remote"));
	else
		serve_console(setup);
	return EXIT_SUCCESS;
}

#include "supervisor/fleet/diagnosis.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "supervisor/fleet/latest.h"
#include "supervisor/fleet/state.h"
#include "supervisor/fleet/symbols.h"

#define LAST_WORDS_MS 5000 /* For a report that begins as the time runs out. */
#define FRAMES_BYTES_MAX (12 * KIB)

json_t *diagnosis_unknown(const char *message, const char *next_step)
{
	return json_pack("{ss ss ss s[] s[]}", "verdict", "UNKNOWN", "message", message,
			 "next_step", next_step, "evidence", "frames");
}

void diagnosis_stop(struct diagnosis *diagnosis)
{
	if (!diagnosis->config)
		return;
	exchange_cancel(&diagnosis->exchange);
	board_stop_waiting(&diagnosis->board_waiter);
	symbols_abandon(TAKE(diagnosis->symbols));
	release_json(&diagnosis->flash);
	release_json(&diagnosis->result);
	device_config_drop(TAKE(diagnosis->config));
}

static void conclude(struct diagnosis *diagnosis, const struct error *err)
{
	OWNED(json) json_t *result = TAKE(diagnosis->result);
	json_object_del(result, "elf_hash");
	if (result && !diagnosis->is_passive)
		latest_note_verdict(diagnosis->config, result);
	diagnosis_stop(diagnosis);
	diagnosis->done(diagnosis, result, err);
}

static void warn(json_t *result, const char *warning)
{
	const char *earlier = get_text(result, "warning");
	OWNED(text) char *all = xasprintf("%s%s%s", earlier ?: "", earlier ? "; " : "", warning);
	set_text(result, "warning", all);
}

/* `named` is NULL if the ELF was of no use; the addresses are listed all the same. */
static void set_frames(json_t *result, const json_t *named)
{
	json_t *frames = json_array();
	int64_t omitted = 0;
	size_t size = 0;
	size_t index;
	json_t *frame;
	json_array_foreach(named ?: json_object_get(result, "frames"), index, frame) {
		OWNED(json) json_t *shown =
			json_pack("{sn sn sn sn}", "address", "function", "file", "line");
		json_object_update(shown, frame);
		json_object_del(shown, "is_return");
		size += json_text_size(shown);
		if (size <= FRAMES_BYTES_MAX)
			json_array_append(frames, shown);
		else
			omitted++;
	}
	json_object_set_new(result, "frames", frames);
	if (omitted)
		set_int(result, "omitted_frames", omitted);
}

static bool any_has(const json_t *frames, const char *key)
{
	size_t index;
	json_t *frame;
	json_array_foreach(frames, index, frame) {
		if (get_text(frame, key))
			return true;
	}
	return false;
}

static void warn_of_elf(json_t *result, const json_t *named)
{
	if (!json_array_size(json_object_get(result, "frames")) || any_has(named, "file"))
		return;
	if (!named)
		warn(result, "the ELF file is missing or damaged, so the frames have no names");
	else if (!any_has(named, "function"))
		warn(result, "the ELF file is stripped or does not cover these addresses, so the "
			     "frames have no names");
	else
		warn(result, "the ELF file has no source lines for these frames; compile with -g "
			     "(for avr-gcc, -gdwarf-2)");
}

/* A place that the firmware names itself, as an assert does, is surer than any address. */
static void point_at_source(json_t *result, const json_t *blamed)
{
	if (!json_object_get(result, "location") && get_text(blamed, "file"))
		json_object_set_new(result, "location",
				    json_pack("{sO sO? sO?}", "file",
					      json_object_get(blamed, "file"), "line",
					      json_object_get(blamed, "line"), "function",
					      json_object_get(blamed, "function")));
	const json_t *location = json_object_get(result, "location");
	const char *file = get_text(location, "file");
	const char *function = get_text(location, "function");
	if (!file || !get_int(location, "line"))
		return;
	while (strpbrk(file, "/\\"))
		file = strpbrk(file, "/\\") + 1;
	OWNED(text) char *place = xasprintf("%s:%lld", file, (long long)get_int(location, "line"));
	if (strstr(get_text(result, "message"), place))
		return;
	OWNED(text) char *message = xasprintf("%s%s%.200s at %s", get_text(result, "message"),
					      function ? " in " : "", function ?: "", place);
	set_text(result, "message", message);
}

static void on_symbols(void *owner, const json_t *found)
{
	struct diagnosis *diagnosis = owner;
	json_t *result = diagnosis->result;
	const json_t *named = json_object_get(found, "frames");
	const char *logged = get_text(result, "elf_hash");
	const char *hash = get_text(found, "hash");
	diagnosis->symbols = NULL;
	if (logged && hash && strncasecmp(logged, hash, strlen(logged)) != 0) {
		OWNED(text) char *warning =
			xasprintf("the ELF file's hash (%.16s) differs from the one in the "
				  "log (%.16s), so the board runs other firmware and any "
				  "names may be wrong",
				  hash, logged);
		warn(result, warning);
	}
	warn_of_elf(result, named);
	set_frames(result, json_is_array(named) ? named : NULL);
	point_at_source(result, json_object_get(found, "blamed"));
	conclude(diagnosis, NULL);
}

/* The copy that was saved at the flash, since a later build may have changed the original. */
static char *elf_path(const struct diagnosis *diagnosis)
{
	const struct device_config *config = diagnosis->config;
	OWNED(text) char *folder =
		state_device_folder(get_text(diagnosis->flash, "device_id") ?: config->id);
	OWNED(text) char *flashed = xasprintf("%s/" FLASHED_ELF, folder);
	if (access(flashed, F_OK) == 0)
		return TAKE(flashed);
	return config->elf && !get_flag(diagnosis->flash, "is_foreign") ? xstrdup(config->elf)
									: NULL;
}

/* Silence says nothing of a board that cannot be heard. */
static void own_up_to_port(const struct diagnosis *diagnosis)
{
	json_t *result = diagnosis->result;
	const char *verdict = get_text(result, "verdict");
	struct error fault;
	if (!capture_refusal(diagnosis->console, &fault))
		return;
	OWNED(text) char *message = xasprintf("the console is not captured: %s", fault.message);
	bool never_came_back = same_text(verdict, "NO_BOOT") && fault.kind == ERR_PORT_ABSENT;
	if (!same_text(verdict, "NO_BOOT") && !same_text(verdict, "UNKNOWN")) {
		/* The rest of an emulator's words are evidence. */
		message[strcspn(message, "\n")] = '\0';
		warn(result, message);
		return;
	}
	set_text(result, "verdict", never_came_back ? "NO_BOOT" : "UNKNOWN");
	set_text(result, "message", message);
	set_text(result, "next_step", fault.hint);
}

static void on_verdict(struct exchange *exchange, json_t *result, const struct error *err)
{
	struct diagnosis *diagnosis = CONTAINER_OF(exchange, struct diagnosis, exchange);
	if (!result) {
		conclude(diagnosis, err);
		return;
	}
	diagnosis->result = json_incref(result);
	own_up_to_port(diagnosis);
	json_t *frames = json_object_get(result, "frames");
	bool wants_hash = get_text(result, "elf_hash");
	OWNED(text) char *elf = elf_path(diagnosis);
	if (elf && (json_array_size(frames) || wants_hash)) {
		diagnosis->symbols = symbols_start(
			elf, json_pack("{sO sb}", "frames", frames, "wants_hash", wants_hash),
			on_symbols, diagnosis);
		return;
	}
	if (json_array_size(frames))
		warn(result, "the frames have no names; add \"elf\" to the device's config, or "
			     "pass --elf along with --image");
	set_frames(result, NULL);
	point_at_source(result, NULL);
	conclude(diagnosis, NULL);
}

static void ask_worker(struct diagnosis *diagnosis)
{
	const struct boot_config *boot = &diagnosis->boot;
	const struct config *config = diagnosis->config->config;
	OWNED(json) json_t *expect =
		diagnosis->watches_boot ? NULL : latest_expect(diagnosis->config);
	json_t *body = json_pack("{ss* sO* sO*}", "ready", json_string_value(expect) ?: boot->ready,
				 "signatures", config->signatures, "prods",
				 diagnosis->console->capture.prods);
	json_object_update_new(body, latest_start(diagnosis->config));
	set_int(body, "timeout_ms", boot->timeout_ms);
	set_int(body, "settle_ms", boot->settle_ms);
	set_int(body, "asked_ms", clock_wall_ms());
	set_int(body, "watch_from_ms", diagnosis->watches_boot ? clock_wall_ms() : 0);
	int64_t longest_ms = boot->timeout_ms + boot->settle_ms + LAST_WORDS_MS;
	worker_watch(&diagnosis->console->worker, &diagnosis->exchange, MSG_DIAGNOSE, body,
		     diagnosis->watches_boot ? longest_ms
					     : MIN(longest_ms, config->reply_within_ms),
		     on_verdict);
	diagnosis->exchange.is_passive = diagnosis->is_passive;
}

static void on_board_ready(struct board_waiter *waiter, const struct error *err)
{
	struct diagnosis *diagnosis = CONTAINER_OF(waiter, struct diagnosis, board_waiter);
	if (diagnosis->console->capture.settings) {
		ask_worker(diagnosis);
		return;
	}
	struct error why = capture_removal(diagnosis->console); /* By a reload, during the wait. */
	conclude(diagnosis, &why);
}

void diagnosis_start(struct diagnosis *diagnosis, const struct device_config *config,
		     const struct boot_config *watch)
{
	*diagnosis = (struct diagnosis){
		.done = diagnosis->done,
		.config = device_config_hold(config),
		.console = fleet_open_console(fleet_device(config)),
		.boot = watch ? *watch : config->boot,
		.watches_boot = watch,
		.board_waiter.ready = on_board_ready,
		.flash = latest_flash(config),
	};
	if (!board_await(diagnosis->console, &diagnosis->board_waiter))
		ask_worker(diagnosis);
}

void diagnosis_overhear(struct diagnosis *diagnosis, const struct device_config *config)
{
	config_hold(config->config);
	*diagnosis = (struct diagnosis){
		.done = diagnosis->done,
		.config = config,
		.console = fleet_console(config),
		.boot = config->boot,
		.is_passive = true,
		.flash = latest_flash(config),
	};
	ask_worker(diagnosis);
}

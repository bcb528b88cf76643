/* search_devices, for every kind of device. */
#include "supervisor/fleet/search.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proto/text.h"
#include "supervisor/fleet/features.h"
#include "supervisor/fleet/notes.h"
#include "supervisor/fleet/presence.h"
#include "supervisor/fleet/store.h"
#include "supervisor/tools/boards.h"

#define WORD_MIN 2
#define PROBES_MAX 4096

/* Tried in order until a device is left. */
static const struct pass {
	bool by_words, reads_manual;
} passes[] = { { false, false }, { true, false }, { false, true }, { true, true } };

/* A search that needs statuses gets them and starts again, so no reload can outdate it. */
struct query {
	struct call *call;
	json_t *statuses; /* By device_id. */
	json_t *probed;   /* The ids of those that a probe is under way for. */
	struct sweep probe;
};

static void end_query(void *state, enum abandonment why)
{
	struct query *query = state;
	sweep_cancel(&query->probe);
	json_decref(query->statuses);
	json_decref(query->probed);
	free(query);
}

static json_t *terms_for(const struct pass *pass, const char *text)
{
	if (!pass->by_words)
		return json_pack("[s]", text);
	OWNED(json) json_t *all = phrase_runs(text, 1);
	json_t *words = json_array_size(all) > 1 ? phrase_runs(text, WORD_MIN) : json_array();
	while (json_array_size(words) > TERMS_MAX)
		json_array_remove(words, TERMS_MAX);
	return words;
}

static void on_probed(struct sweep *sweep, json_t *result, const struct error *err);

/* Returns whether a probe has begun. Without a filter, only the page's statuses matter. */
static bool lacks_statuses(struct query *query, const struct search *search)
{
	const json_t *arguments = query->call->arguments;
	bool filters = get_text(arguments, "status");
	size_t first = filters ? 0 : get_int(arguments, "offset");
	size_t end = filters ? SIZE_MAX : first + get_int(arguments, "limit");
	if (!filters && !get_flag(arguments, "includeStatus"))
		return false;
	OWNED(json) json_t *targets = json_array();
	for (size_t i = first;
	     i < MIN(end, search->hit_count) && json_array_size(targets) < PROBES_MAX; i++) {
		const struct device_config *device = search->hits[i].device;
		if (get_text(query->statuses, device->id))
			continue;
		if (json_array_append_new(targets, presence_target(device)) == 0)
			json_array_append_new(query->probed, json_string(device->id));
		else
			set_text(query->statuses, device->id, presence_by_port(device));
	}
	if (!json_array_size(targets))
		return false;
	query->probe.done = on_probed;
	sweep_start(&query->probe, MSG_MICROS_PROBE,
		    json_pack("{sO si}", "targets", targets, "timeout_ms", PROBE_TIMEOUT_MS));
	return true;
}

static void filter_by_status(const struct query *query, struct search *search)
{
	const char *wanted = get_text(query->call->arguments, "status");
	size_t kept = 0;
	for (size_t i = 0; i < search->hit_count; i++) {
		if (!wanted ||
		    same_text(get_text(query->statuses, search->hits[i].device->id), wanted))
			search->hits[kept++] = search->hits[i];
	}
	search->hit_count = kept;
}

static json_t *describe_hit(const struct query *query, const struct search *search,
			    const struct device_config *device, const json_t *manual)
{
	const json_t *record = features_of(features_now(), device);
	struct notes notes = notes_now();
	json_t *note = note_json(&notes, device);
	json_t *json = json_pack("{ss so sO*}", "device_id", device->id, "abilities",
				 abilities_json(device->abilities), "tags", device->tags);
	json_object_update_new(json, board_json(device));
	json_object_set_new(json, "deviceNote", note);
	json_object_set(json, "status", json_object_get(query->statuses, device->id));

	OWNED(json) json_t *parts = search_parts(search, device, json_string_value(note));
	OWNED(json) json_t *modules = json_array();
	OWNED(json) json_t *commands = json_array();
	size_t index;
	json_t *part;
	json_array_foreach(parts, index, part)
		json_array_append(json_object_get(part, "functions") ? modules : commands, part);
	if (record || (json_string_length(note) && (device->abilities & CAN_MICROS)))
		json_object_set_new(json, "features",
				    json_pack("{ss? so}", "discoveredAt",
					      get_text(record, "discoveredAt"), "modules",
					      modules_described(modules, manual)));
	if (device->abilities & CAN_PROFILE)
		json_object_set(json, "commands", commands);
	return json;
}

/* The first must be shown, however large: without docs, and if need be with fewer parts. */
static void add_first_hit(json_t *reply, const struct query *query, const struct search *search,
			  const struct device_config *device)
{
	json_t *devices = json_object_get(reply, "devices");
	json_array_append_new(devices, describe_hit(query, search, device, manual_now()));
	if (reply_fits(reply))
		return;
	json_t *hit = describe_hit(query, search, device, NULL);
	json_array_set_new(devices, 0, hit);
	size_t dropped = reply_cut_to_fit(reply, json_object_get(hit, "commands"));
	dropped += reply_cut_to_fit(reply,
				    json_object_get(json_object_get(hit, "features"), "modules"));
	set_int(hit, "omitted_parts", (int64_t)dropped);
	set_text(hit, "hint",
		 "Shortened to fit: search for one module or command to get it whole.");
}

static void add_hits(json_t *reply, const struct query *query, const struct search *search)
{
	const json_t *arguments = query->call->arguments;
	json_t *devices = json_object_get(reply, "devices");
	size_t next = get_int(arguments, "offset");
	size_t end = MIN(next + get_int(arguments, "limit"), search->hit_count);
	if (next < end)
		add_first_hit(reply, query, search, search->hits[next++].device);
	for (size_t size = json_text_size(reply) + OMISSION_ROOM; next < end; next++) {
		OWNED(json) json_t *hit =
			describe_hit(query, search, search->hits[next].device, manual_now());
		size += json_text_size(hit) + 1;
		if (size > REPLY_BUDGET)
			break;
		json_array_append(devices, hit);
	}
	set_int(reply, "count", (int64_t)json_array_size(devices));
	if (next >= search->hit_count)
		return;
	set_int(reply, "next_offset", (int64_t)next);
	json_object_set_new(
		reply, "note",
		json_sprintf("%zu more devices fit, none better: call again with offset %zu.",
			     search->hit_count - next, next));
}

static json_t *report(const struct query *query, const struct search *search,
		      const struct pass *pass, json_t *terms)
{
	const json_t *arguments = query->call->arguments;
	json_t *reply = json_pack("{ss si ss sO ss? si sI s[]}", "query",
				  get_text(arguments, "query"), "fuzziness", search->fuzziness,
				  "matchMode", pass->by_words ? "words" : "query", "matchedTerms",
				  terms, "status", get_text(arguments, "status"), "count", 0,
				  "total", (json_int_t)search->hit_count, "devices");
	if (json_object_size(store_flaws()) || !search->hit_count) /* They may be why. */
		reply_add_warnings(reply);
	add_hits(reply, query, search);
	return reply;
}

static void pursue(struct query *query)
{
	struct call *call = query->call;
	OWNED(text) char *trimmed = text_trimmed(get_text(call->arguments, "query"));
	OWNED(text) char *text = phrase_lowered(trimmed);
	json_t *reply = NULL;
	for (const struct pass *pass = passes;
	     pass < passes + COUNT(passes) && !get_int(reply, "total"); pass++) {
		OWNED(json) json_t *terms = terms_for(pass, text);
		if (reply && !json_array_size(terms))
			continue;
		OWNED(search) struct search search = { 0 };
		search_run(&search, terms, (int)get_int(call->arguments, "fuzziness"),
			   pass->reads_manual);
		release_json(&reply);
		if (lacks_statuses(query, &search))
			return;
		filter_by_status(query, &search);
		reply = report(query, &search, pass, terms);
	}
	end_query(query, CALLER_GONE);
	call_reply(call, reply, false);
}

static void on_probed(struct sweep *sweep, json_t *result, const struct error *err)
{
	struct query *query = CONTAINER_OF(sweep, struct query, probe);
	struct call *call = query->call;
	if (err) {
		end_query(query, CALLER_GONE);
		board_refuse(call, err);
		return;
	}
	size_t index;
	json_t *id;
	json_array_foreach(query->probed, index, id) {
		bool is_online =
			json_is_true(json_array_get(json_object_get(result, "online"), index));
		set_text(query->statuses, json_string_value(id), is_online ? "online" : "offline");
	}
	json_array_clear(query->probed);
	pursue(query);
}

static void search_devices(struct call *call)
{
	if (waits_for_discovery(call, NEEDS_A_CACHE))
		return;
	struct query *query = xcalloc(1, sizeof(*query));
	*query = (struct query){ .call = call, .statuses = json_object(), .probed = json_array() };
	call->abandon = end_query;
	call->state = query;
	pursue(query);
}

/* clang-format off */
static const struct tool tools[] = {
	{ .name = "search_devices", .title = "Search Devices",
	  .doc = "Finds devices by name, address, tag, note, module or command, the best fit first, "
		 "with the functions or commands that fit. If the whole query fits none, its words are "
		 "tried.",
	  .params = FIELDS(
		{ "query", FIELD_TEXT, .required = true, .max = TERM_LENGTH_MAX,
		  .doc = "What to look for." },
		{ "fuzziness", FIELD_INT, .max = 2, .fallback = 1, .doc = "0 allows no typos, 2 the most." },
		{ "status", FIELD_TEXT, .choices = CHOICES("online", "offline"),
		  .doc = "Only devices that can, or cannot, be reached now." },
		{ "includeStatus", FIELD_BOOL, .doc = "Tell whether each can be reached." },
		{ "limit", FIELD_INT, .min = 1, .max = 1000, .fallback = 20, .doc = "At most this many." },
		{ "offset", FIELD_INT, .max = 1000000, .doc = "A reply's next_offset." }),
	  .read_only = true, .idempotent = true, .ignores_unknown_arguments = true,
	  .refuse = board_refuse, .run = search_devices },
	{ 0 },
};
/* clang-format on */

const struct tool_family search_family = { tools, 0 };

/* A typed device's catalog, state and captures: by its id, and as termapy:// if it is alone. */
#include <string.h>

#include "config/profile/catalog.h"
#include "proto/text.h"
#include "supervisor/fleet/lookup.h"
#include "supervisor/tools/typed.h"

#define TERMAPY "termapy://"
#define CATALOG "commands.json"
#define STATE "device_state.json"
#define CAPTURE "capture/"

static char *base_uri(const struct device_config *config)
{
	OWNED(text) char *name = text_percent_encode(config->id);
	return xasprintf(DEVICES_URI "%s/", name);
}

void typed_link_captures(const struct device_config *config, json_t *captures)
{
	size_t index;
	json_t *capture;
	json_array_foreach(captures, index, capture) {
		OWNED(text) char *base =
			lookup_only(CAN_PROFILE) ? xstrdup(TERMAPY) : base_uri(config);
		OWNED(text) char *name = text_percent_encode(get_text(capture, "name") ?: "");
		json_object_set_new(capture, "uri", json_sprintf("%s" CAPTURE "%s", base, name));
	}
}

static void list_under(json_t *resources, const char *base, const char *id)
{
	static const char *const kinds[][2] = { { CATALOG, " commands" }, { STATE, " state" } };
	for (size_t i = 0; i < COUNT(kinds); i++)
		json_array_append_new(resources,
				      json_pack("{ss+ ss+ ss}", "uri", base, kinds[i][0], "name",
						id, kinds[i][1], "mimeType", "application/json"));
}

void typed_list_resources(json_t *resources)
{
	const struct config *config = fleet_config();
	const struct device_config *only = lookup_only(CAN_PROFILE);
	if (only)
		list_under(resources, TERMAPY, only->id);
	for (size_t i = 0; i < config->device_count; i++) {
		OWNED(text) char *base = base_uri(&config->devices[i]);
		if (config->devices[i].abilities & CAN_PROFILE)
			list_under(resources, base, config->devices[i].id);
	}
}

static json_t *capture_template(const char *base, const char *name)
{
	return json_pack("{ss+ ss ss ss}", "uriTemplate", base, CAPTURE "{filename}", "name", name,
			 "description", "A capture file; .bin and .dat come as hexadecimal.",
			 "mimeType", "text/plain");
}

void typed_list_templates(json_t *templates)
{
	if (lookup_only(CAN_PROFILE))
		json_array_append_new(templates, capture_template(TERMAPY, "capture"));
	if (fleet_config()->abilities & CAN_PROFILE)
		json_array_append_new(
			templates, capture_template(DEVICES_URI "{device_id}/", "device-capture"));
}

/* What follows the device; NULL if it is no URI of ours. */
static const char *tail_of(const char *uri)
{
	const char *slash =
		starts_with(uri, DEVICES_URI) ? strchr(uri + strlen(DEVICES_URI), '/') : NULL;
	if (!slash && !starts_with(uri, TERMAPY))
		return NULL;
	const char *tail = slash ? slash + 1 : uri + strlen(TERMAPY);
	bool is_ours =
		same_text(tail, CATALOG) || same_text(tail, STATE) || starts_with(tail, CAPTURE);
	return is_ours ? tail : NULL;
}

bool typed_is_resource(const char *uri)
{
	return tail_of(uri);
}

static void deliver_json(struct resource_use *use, const json_t *json)
{
	OWNED(buffer) struct buffer text = { 0 };
	buffer_add_json(&text, json);
	OWNED(json) json_t *contents =
		json_pack("[{ss ss ss%}]", "uri", use->uri, "mimeType", "application/json", "text",
			  text.data, text.length);
	use->read(use, contents, NULL, NULL);
}

static void on_answer(struct exchange *exchange, json_t *result, const struct error *err)
{
	struct resource_use *use = CONTAINER_OF(exchange, struct resource_use, exchange);
	json_t *state = json_object_get(result, "device_state");
	if (state && use->device->config) {
		typed_link_captures(use->device->config, json_object_get(state, "captures"));
		deliver_json(use, state);
		return;
	}
	OWNED(json) json_t *contents = json_pack(
		"[o]", text_contents(use->uri, json_incref(json_object_get(result, "text"))
						       ?: json_string("")));
	use->read(use, result ? contents : NULL, NULL, err);
}

static void on_catalog_due(struct ev_loop *loop, ev_timer *timer, int events)
{
	struct resource_use *use = timer->data;
	struct error err;
	const struct device_config *config = lookup_config(use->device->id, CAN_PROFILE, &err);
	OWNED(json) json_t *catalog =
		config ? catalog_json(typed_profile(config),
				      get_text(config->dialogue, "cmd_prefix"))
		       : NULL;
	if (catalog)
		deliver_json(use, catalog);
	else
		use->read(use, NULL, NULL, &err);
}

/* A termapy:// URI names none, and means the only one. */
static const struct device_config *device_in(const char *uri, struct error *err)
{
	if (!starts_with(uri, DEVICES_URI))
		return lookup_config(NULL, CAN_PROFILE, err);
	const char *encoded = uri + strlen(DEVICES_URI);
	OWNED(text) char *id = text_percent_decode(encoded, strcspn(encoded, "/"));
	return lookup_config(id ?: "", CAN_PROFILE, err);
}

bool typed_read_resource(struct resource_use *use, struct error *err)
{
	const char *tail = tail_of(use->uri);
	const struct device_config *config = device_in(use->uri, err);
	if (!config)
		return false;
	use->device = fleet_device(config);
	if (same_text(tail, CATALOG)) { /* It needs no worker, and so opens no port. */
		timer_init(&use->pause, on_catalog_due, use);
		timer_start(&use->pause, 0);
		return true;
	}
	json_t *body = json_object();
	if (starts_with(tail, CAPTURE)) {
		OWNED(text) char *name =
			text_percent_decode(tail + strlen(CAPTURE), strlen(tail + strlen(CAPTURE)));
		set_text(body, "capture", name ?: "");
	}
	fleet_open_console(use->device);
	typed_ask(config, &use->exchange, MSG_INQUIRE, body, on_answer);
	return true;
}

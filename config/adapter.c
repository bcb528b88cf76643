#include "config/adapter.h"

#include <string.h>

#include "config/port_place.h"
#include "config/presets.h"
#include "proto/embed.h"
#include "proto/file.h"
#include "proto/text.h"

#define BY_ID "/dev/serial/by-id"
#define BY_PATH "/dev/serial/by-path"

EMBED(adapters_json, "data/adapters.json");

const json_t *adapter_known(const char *usb_id)
{
	static json_t *known;
	known = known ?: json_loads(adapters_json, 0, NULL);
	size_t index;
	json_t *entry;
	json_array_foreach(json_object_get(known, "adapters"), index, entry) {
		if (presets_match(json_object_get(entry, "ids"), usb_id))
			return entry;
	}
	return NULL;
}

static char *link_to(const char *node, const char *folder)
{
	OWNED(text) char *wanted = path_real(node);
	OWNED(json) json_t *links = folder_paths(folder);
	size_t index;
	json_t *item;
	json_array_foreach(links, index, item) {
		const char *link = json_string_value(item);
		OWNED(text) char *real = path_real(link);
		if (same_text(real, wanted) && text_is_printable(link))
			return xstrdup(link);
	}
	return NULL;
}

/* Is there another device, not just another port, that its identity would match? */
static bool has_twin(const json_t *port, const json_t *ports)
{
	const char *serial = get_text(port, "usb_serial");
	size_t index;
	json_t *other;
	json_array_foreach(ports, index, other) {
		if (!same_text(get_text(other, "usb_socket"), get_text(port, "usb_socket")) &&
		    same_text(get_text(other, "usb_id"), get_text(port, "usb_id")) &&
		    (!serial || !strcasecmp(serial, get_text(other, "usb_serial") ?: "")))
			return true;
	}
	return false;
}

static bool is_unique(const char *identity)
{
	OWNED(port_place) struct port_place place = { 0 };
	return port_find(&place, identity, &(struct error){ 0 });
}

static void choose(json_t *port, const char *name, const char *cause, const char *effect)
{
	OWNED(text) char *reason = cause ? xasprintf("%s, so %s", cause, effect) : NULL;
	set_text(port, "port", name);
	set_text(port, "reason", reason);
}

/* udev gives twins the same by-id link, so that is only for an adapter with no twin. */
static void choose_second_best(json_t *port, const char *cause, bool has_own_serial, bool is_twin)
{
	const char *node = get_text(port, "node");
	OWNED(text) char *by_id = is_twin ? NULL : link_to(node, BY_ID);
	OWNED(text) char *by_path = link_to(node, BY_PATH);
	OWNED(text) char *by_model = xasprintf("usb:%s", get_text(port, "usb_id"));
	const char *by_model_effect =
		"it goes by its model, and a second one could be taken for it";
	if (by_id && has_own_serial)
		choose(port, by_id, cause, "it goes by the link for this port");
	else if (by_path)
		choose(port, by_path, cause,
		       "it goes by its USB socket, and must stay in that one");
	else if (by_id || is_unique(by_model))
		choose(port, by_id ?: by_model, cause, by_model_effect);
	else
		choose(port, node, cause,
		       "with no link in " BY_PATH " it goes by a name that may change");
}

static void choose_name(json_t *port, const json_t *ports)
{
	const char *usb_id = get_text(port, "usb_id");
	const char *serial = get_text(port, "usb_serial");
	OWNED(text) char *identity = xasprintf("usb:%s:%s", usb_id, serial ?: "");
	bool is_twin = has_twin(port, ports);
	bool is_stock = same_text(serial, get_text(adapter_known(usb_id), "stock_serial"));
	if (!serial || !text_is_printable(serial))
		choose_second_best(port, "it has no usable serial number", false, is_twin);
	else if (is_twin)
		choose_second_best(port, "another adapter has the same serial number", false, true);
	else if (!is_unique(identity))
		choose_second_best(port, "its adapter has several ports", true, false);
	else
		choose(port, identity,
		       is_stock ? "many such adapters have that serial number" : NULL,
		       "name a link in " BY_PATH " before you attach a second one");
}

json_t *adapters_attached(void)
{
	json_t *ports = port_list_usb();
	size_t index;
	json_t *port;
	json_array_foreach(ports, index, port)
		choose_name(port, ports);
	return ports;
}

#include "config/port_place.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "config/port_name.h"
#include "proto/file.h"

#define TTYS "/sys/class/tty"
#define USB_DEVICES "/sys/bus/usb/devices"
#define ATTRIBUTE_MAX (4 * KIB)

void release_port_place(struct port_place *place)
{
	release_text(&place->path);
	release_text(&place->usb_socket);
	release_text(&place->usb_serial);
}

static char *attribute(const char *folder, const char *name)
{
	OWNED(text) char *path = xasprintf("%s/%s", folder, name);
	OWNED(buffer) struct buffer bytes = { 0 };
	if (!file_read(path, ATTRIBUTE_MAX, &bytes))
		return NULL;
	const char *text = buffer_text(&bytes);
	return xasprintf("%.*s", (int)strcspn(text, "\n"), text);
}

static long number(const char *folder, const char *name, int base)
{
	OWNED(text) char *text = attribute(folder, name);
	return text ? strtol(text, NULL, base) : 0;
}

long usb_socket_tenant(const char *usb_socket)
{
	return number(usb_socket, "devnum", 10);
}

/* The nearest USB device above a tty; those further up are hubs. */
static char *usb_socket_of(const char *tty)
{
	OWNED(text) char *link = xasprintf(TTYS "/%s/device", tty);
	if (access(link, F_OK) < 0)
		*strrchr(link, '/') = '\0';
	OWNED(text) char *folder = realpath(link, NULL);
	if (folder && starts_with(folder, "/sys/devices/virtual/tty/"))
		return NULL;
	for (char *slash; folder && (slash = strrchr(folder, '/')); *slash = '\0') {
		OWNED(text) char *vendor = xasprintf("%s/idVendor", folder);
		if (access(vendor, F_OK) == 0)
			return TAKE(folder);
	}
	return NULL;
}

static struct port_place place_of(const char *path, const char *tty)
{
	char *usb_socket = usb_socket_of(tty);
	return (struct port_place){ xstrdup(path), usb_socket,
				    usb_socket ? attribute(usb_socket, "serial") : NULL };
}

static bool has_identity(const struct port_place *place, const void *wanted)
{
	const struct port_name *name = wanted;
	bool is_product = name->is_any_product ||
			  (number(place->usb_socket, "idVendor", 16) == (long)name->vendor &&
			   number(place->usb_socket, "idProduct", 16) == (long)name->product);
	return is_product &&
	       (!name->usb_serial ||
		(place->usb_serial && strcasecmp(place->usb_serial, name->usb_serial) == 0));
}

static bool is_at(const struct port_place *place, const void *usb_socket)
{
	return same_text(place->usb_socket, usb_socket);
}

/* Gives the first USB port that fits, lists them all, and returns their number. */
static size_t search(struct port_place *first, struct buffer *all,
		     bool (*fits)(const struct port_place *place, const void *wanted),
		     const void *wanted)
{
	OWNED(json) json_t *ttys = folder_list(TTYS);
	size_t count = 0;
	size_t index;
	json_t *tty;
	json_array_foreach(ttys, index, tty) {
		OWNED(text) char *path = xasprintf("/dev/%s", json_string_value(tty));
		OWNED(port_place) struct port_place place = place_of(path, json_string_value(tty));
		if (!place.usb_socket || !fits(&place, wanted))
			continue;
		buffer_printf(all, "%s%s (serial number %s)", count ? ", " : "", path,
			      place.usb_serial ?: "none");
		if (!count++) {
			*first = place;
			place = (struct port_place){ 0 };
		}
	}
	return count;
}

bool port_find_at(struct port_place *out, const char *usb_socket)
{
	OWNED(buffer) struct buffer all = { 0 };
	return search(out, &all, is_at, usb_socket);
}

static bool is_there(const struct port_place *place)
{
	return port_is_remote(place->path) || (place->path && access(place->path, F_OK) == 0);
}

/* An ambiguous link ends the search: a later one could be quite another board. */
static bool find_in_chain(struct port_place *out, const char *chain, struct error *err)
{
	OWNED(json) json_t *links = port_chain_links(chain);
	size_t index;
	json_t *link;
	json_array_foreach(links, index, link) {
		struct error fault;
		bool is_found = port_find(out, json_string_value(link), &fault);
		if (is_found && is_there(out))
			return true;
		release_port_place(out);
		if (!is_found && fault.kind != ERR_PORT_ABSENT)
			return fail(err, fault.kind, fault.hint, "%s", fault.message);
	}
	return fail(err, ERR_PORT_ABSENT, PORT_ABSENT_HINT,
		    "no such device: all of them are absent");
}

bool port_find(struct port_place *out, const char *port, struct error *err)
{
	struct port_name name;
	if (!port_name_parse(&name, port, err))
		return false;
	if (name.kind == PORT_NONE)
		return fail(err, ERR_PORT_ABSENT,
			    "Name the board's port in the cfg, or as serial.port in the config.",
			    "%s", port_why_none(port));
	if (name.kind == PORT_CHAIN)
		return find_in_chain(out, port, err);
	if (name.kind != PORT_USB) {
		OWNED(text) char *node = name.kind == PORT_PATH ? realpath(port, NULL) : NULL;
		*out = node && starts_with(node, "/dev/tty")
			       ? place_of(port, node + strlen("/dev/"))
			       : (struct port_place){ .path = xstrdup(port) };
		return true;
	}
	OWNED(buffer) struct buffer all = { 0 };
	size_t count = search(out, &all, has_identity, &name);
	if (count == 1)
		return true;
	release_port_place(out);
	if (!count)
		return fail(err, ERR_PORT_ABSENT, PORT_ABSENT_HINT, "no such device: it is absent");
	return fail(err, ERR_PORT,
		    "Add the serial number, as in usb:VID:PID:SERIAL. Where that does not tell "
		    "them apart, name a link in /dev/serial/by-path.",
		    "it is ambiguous: %zu ports match: %s", count, all.data);
}

bool port_may_exist(const char *port)
{
	OWNED(port_place) struct port_place place = { 0 };
	return port_find(&place, port, &(struct error){ 0 }) && is_there(&place);
}

static json_t *describe_usb(const char *usb_socket)
{
	OWNED(text) char *serial = attribute(usb_socket, "serial");
	OWNED(text) char *product = attribute(usb_socket, "product");
	json_t *json = json_pack("{so}", "usb_id",
				 json_sprintf("%04lx:%04lx", number(usb_socket, "idVendor", 16),
					      number(usb_socket, "idProduct", 16)));
	set_text(json, "usb_socket", usb_socket);
	set_text(json, "usb_serial", serial && *serial ? serial : NULL);
	set_text(json, "product", product);
	return json;
}

json_t *port_list_usb(void)
{
	OWNED(json) json_t *ttys = folder_list(TTYS);
	json_t *ports = json_array();
	size_t index;
	json_t *tty;
	json_array_foreach(ttys, index, tty) {
		OWNED(text) char *usb_socket = usb_socket_of(json_string_value(tty));
		if (!usb_socket)
			continue;
		json_t *port = describe_usb(usb_socket);
		json_object_set_new(port, "node", json_sprintf("/dev/%s", json_string_value(tty)));
		json_array_append_new(ports, port);
	}
	return ports;
}

json_t *usb_list_devices(void)
{
	OWNED(json) json_t *links = folder_paths(USB_DEVICES);
	json_t *devices = json_array();
	size_t index;
	json_t *link;
	json_array_foreach(links, index, link) {
		OWNED(text) char *usb_socket = path_real(json_string_value(link));
		if (number(usb_socket, "idVendor", 16)) /* Interfaces are listed there too. */
			json_array_append_new(devices, describe_usb(usb_socket));
	}
	return devices;
}

/* The part of /port.* that is the supervisor's: which port a device has, and whether it is open. */
#include <string.h>

#include "config/keys.h"
#include "config/port_name.h"
#include "config/termapy/port_spec.h"
#include "config/termapy/switches.h"
#include "proto/file.h"
#include "supervisor/fleet/handover.h"
#include "supervisor/tools/typed.h"

static void ignore_invalid(struct field_reporter *self, const struct place *place,
			   const char *problem)
{
}

static bool refuse_unknown(struct field_reporter *self, const struct place *place,
			   const char *nearest)
{
	return false;
}

/* They come from the worker, so they are checked as a config's would be. */
static void keep_settings(struct device *console, const json_t *settings)
{
	static const char *const allowed[] = { "baudrate", "data_bits", "parity", "stop_bits",
					       "flow_control" };
	struct field_reporter reporter = { ignore_invalid, refuse_unknown };
	for (size_t i = 0; i < COUNT(allowed); i++) {
		OWNED(json) json_t *one = json_pack("{ss sO}", "port", "-", allowed[i],
						    json_object_get(settings, allowed[i]));
		if (one && fields_check(serial_keys, one, NULL, &reporter))
			capture_override(console, allowed[i],
					 json_incref(json_object_get(one, allowed[i])));
	}
}

static bool is_same_port(const char *a, const char *b)
{
	OWNED(port_place) struct port_place first = { 0 };
	OWNED(port_place) struct port_place second = { 0 };
	struct error err;
	if (!port_find(&first, a, &err) || !port_find(&second, b, &err))
		return same_text(a, b);
	OWNED(text) char *one = path_real(first.path);
	OWNED(text) char *other = path_real(second.path);
	return same_text(one, other);
}

static bool names_port(const struct device_config *config, const char *port)
{
	OWNED(json) json_t *links = config->port ? port_chain_links(config->port) : NULL;
	size_t index;
	json_t *link;
	json_array_foreach(links, index, link) {
		if (is_same_port(port, json_string_value(link)))
			return true;
	}
	return false;
}

/* Another device's port has another gate. */
static bool may_take(const struct device_config *config, const char *port, struct error *err)
{
	const json_t *dialogue = config->dialogue;
	if (names_port(config, port))
		return true;
	if (port_is_remote(port) && !get_flag(dialogue, "net_egress"))
		return fail(err, ERR_FORBIDDEN, "",
			    "Network ports are refused. TERMAPY_MCP_NET_EGRESS=1 in the server's "
			    "environment allows them");
	if (!get_flag(dialogue, "is_termapy"))
		return fail(err, ERR_FORBIDDEN, "Change serial.port in the config.",
			    "The port of %s is fixed by its config", config->id);
	for (size_t i = 0; i < config->config->device_count; i++) {
		const struct device_config *other = &config->config->devices[i];
		if (names_port(other, port))
			return fail(err, ERR_FORBIDDEN, "Pass its device_id instead.",
				    "That port belongs to device %s", other->id);
	}
	return true;
}

/* Any link of a chain may come to be opened. A wrong name must not cost the port that is open. */
static bool may_switch(const struct device_config *config, const char *port, struct error *err)
{
	OWNED(json) json_t *links = port_chain_links(port);
	size_t index;
	json_t *link;
	json_array_foreach(links, index, link) {
		if (!may_take(config, json_string_value(link), err))
			return false;
	}
	OWNED(port_place) struct port_place place = { 0 };
	if (!port_find(&place, port, err))
		return false;
	if (!port_may_exist(place.path))
		return fail(err, ERR_PORT_ABSENT, "/port.list shows the ports on USB.",
			    "There is no port %s", place.path);
	return switches_allow_port(get_text(config->dialogue, "allowed_ports"), &place, err);
}

static void on_switched(struct exchange *exchange, json_t *result, const struct error *err)
{
	struct turn *turn = TURN_OF(exchange);
	const struct capture *capture = &turn->console->capture;
	json_t *reply = TAKE(turn->reply);
	struct error fault;
	if (!err && !capture->withheld && capture_refusal(turn->console, &fault))
		err = &fault;
	if (!err && !capture->withheld)
		set_text(reply, "value", capture->place.path);
	typed_answer(turn, reply, err);
}

static bool connect_port(struct turn *turn, const json_t *wish, struct error *err)
{
	const char *name = get_text(wish, "name");
	const char *folder = get_text(turn->config->dialogue, "folder") ?: "/";
	OWNED(text) char *port = name ? port_spec_translate(name, folder) : NULL;
	if (port && !(typed_may_change(turn->config, err) && may_switch(turn->config, port, err)))
		return false;
	keep_settings(turn->console, json_object_get(wish, "settings"));
	if (port)
		capture_override(turn->console, "port", json_string(port));
	handover_resume(turn->console);
	worker_ask(&turn->console->worker, &turn->exchange, MSG_RECLAIM, NULL, on_switched);
	return true;
}

static void list_ports(json_t *reply)
{
	json_t *ports = port_list_usb();
	size_t index;
	json_t *port;
	json_array_foreach(ports, index, port)
		json_object_del(port, "usb_socket");
	json_object_set_new(reply, "data", ports);
	set_int(reply, "value", (int64_t)index);
}

void typed_grant_wish(struct turn *turn, const json_t *wish, json_t *reply)
{
	const char *action = get_text(wish, "action");
	if (!action || same_text(action, "list")) {
		keep_settings(turn->console, json_object_get(wish, "settings"));
		if (action)
			list_ports(reply);
		typed_answer(turn, reply, NULL);
		return;
	}
	struct error err;
	turn->reply = reply;
	fail(&err, ERR_ARGUMENT, "", "A virtual board has no port to connect or disconnect");
	bool is_possible = turn->config->serial;
	if (is_possible && same_text(action, "disconnect"))
		handover_withhold(turn->console, turn->config, &turn->exchange, on_switched);
	else if (!is_possible || !connect_port(turn, wish, &err))
		typed_answer(turn, TAKE(turn->reply), &err);
}

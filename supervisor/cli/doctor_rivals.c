/* ModemManager and brltty, which take boards for modems and braille displays. */
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "config/adapter.h"
#include "config/port_name.h"
#include "config/port_place.h"
#include "proto/file.h"
#include "proto/process.h"
#include "supervisor/cli/doctor.h"

/* In udev's order, in which a file hides any later one of the same name. */
#define BRLTTY_RULES "{/etc,/run,/usr/local/lib,/usr/lib,/lib}/udev/rules.d/*brltty*.rules"
#define BRLTTY_FIX "Unless you use a braille display, run `sudo apt remove brltty`"

static bool is_running(const char *name)
{
	size_t count;
	struct process *processes = process_list(&count);
	bool found = false;
	for (size_t i = 0; i < count; i++)
		found |= same_text(processes[i].name, name);
	free(processes);
	return found;
}

static bool is_told_to_ignore(const char *node)
{
	struct stat status;
	if (stat(node, &status) < 0)
		return true;
	OWNED(text) char *path =
		xasprintf("/run/udev/data/c%u:%u", major(status.st_rdev), minor(status.st_rdev));
	OWNED(buffer) struct buffer properties = { 0 };
	file_read(path, 64 * KIB, &properties);
	return strstr(buffer_text(&properties), "E:ID_MM_DEVICE_IGNORE=1") ||
	       strstr(buffer_text(&properties), "E:ID_MM_PORT_IGNORE=1");
}

/* Its default filter passes over a plain bridge, but not a ttyACM, which may well be a modem. */
static void report_probing(const json_t *adapter, bool runs, json_t *findings)
{
	const char *node = get_text(adapter, "node");
	const char *usb_id = get_text(adapter, "usb_id");
	OWNED(text) char *fix =
		xasprintf("Put `ATTRS{idVendor}==\"%.4s\", ATTRS{idProduct}==\"%s\", "
			  "ENV{ID_MM_DEVICE_IGNORE}=\"1\"` in /etc/udev/rules.d/70-boards.rules, "
			  "and replug the board. With no modem, `sudo systemctl disable --now "
			  "ModemManager` will do.",
			  usb_id, strchr(usb_id, ':') + 1);
	finding_add(findings, runs && starts_with(node, "/dev/ttyACM") ? PROBLEM : NOTE, fix,
		    "ModemManager is %s, and may send AT commands to %s each time that it appears",
		    runs ? "running" : "installed", node);
}

static void examine_modem_manager(const struct doctor *doctor, json_t *findings)
{
	bool runs = is_running("ModemManager");
	if (!runs && access("/usr/sbin/ModemManager", F_OK) < 0 &&
	    access("/usr/bin/ModemManager", F_OK) < 0)
		return;
	size_t before = json_array_size(findings);
	size_t index;
	json_t *adapter;
	json_array_foreach(doctor->adapters, index, adapter) {
		if (!is_told_to_ignore(get_text(adapter, "node")))
			report_probing(adapter, runs, findings);
	}
	if (json_array_size(findings) == before)
		finding_add(findings, FINE, NULL, "ModemManager is %s, but probes no attached port",
			    runs ? "running" : "installed");
}

/* The ids of configured and attached adapters, each true if one is attached but has no port. */
static json_t *ids_at_stake(const struct doctor *doctor)
{
	json_t *ids = json_object();
	for (size_t i = 0; i < doctor->config->device_count; i++) {
		const char *port = doctor->config->devices[i].port;
		struct port_name name;
		if (!port_is_usb(port) || !port_name_parse(&name, port, &(struct error){ 0 }))
			continue;
		OWNED(text) char *usb_id = xasprintf("%04x:%04x", name.vendor, name.product);
		set_flag(ids, usb_id, false);
	}
	size_t index;
	json_t *item;
	json_array_foreach(doctor->adapters, index, item)
		set_flag(ids, get_text(item, "usb_id"), false);
	OWNED(json) json_t *devices = usb_list_devices();
	json_array_foreach(devices, index, item) {
		const char *usb_id = get_text(item, "usb_id");
		if ((adapter_known(usb_id) || json_object_get(ids, usb_id)) &&
		    !find_item(doctor->adapters, "usb_socket", get_text(item, "usb_socket")))
			set_flag(ids, usb_id, true);
	}
	return ids;
}

/* The text of each file that is in force, by its name. A link to /dev/null reads as empty. */
static json_t *load_brltty_rules(void)
{
	json_t *rules = json_object();
	glob_t files;
	if (glob(BRLTTY_RULES, GLOB_BRACE, NULL, &files) != 0)
		return rules;
	for (size_t i = 0; i < files.gl_pathc; i++) {
		const char *name = strrchr(files.gl_pathv[i], '/') + 1;
		OWNED(buffer) struct buffer text = { 0 };
		file_read(files.gl_pathv[i], MIB, &text);
		if (!json_object_get(rules, name))
			set_text(rules, name, buffer_text(&text));
	}
	globfree(&files);
	return rules;
}

/* A rule that also asks for a maker's name or a hub is blamed only once a port is missing. */
static bool claims(const char *rules, const char *usb_id, bool lacks_port)
{
	OWNED(text) char *product = xasprintf("ENV{PRODUCT}==\"%lx/%lx/", strtoul(usb_id, NULL, 16),
					      strtoul(strchr(usb_id, ':') + 1, NULL, 16));
	OWNED(text) char *lines = xstrdup(rules);
	char *unread = lines;
	for (const char *line; (line = strsep(&unread, "\n"));) {
		if (line[strspn(line, " \t")] != '#' && strstr(line, product) &&
		    (lacks_port || !strstr(line, "ATTR")))
			return true;
	}
	return false;
}

static void examine_claim(json_t *rules, const char *usb_id, bool lacks_port, json_t *findings)
{
	const char *name;
	json_t *text;
	json_object_foreach(rules, name, text) {
		if (!claims(json_string_value(text), usb_id, lacks_port))
			continue;
		OWNED(text) char *fix =
			xasprintf(BRLTTY_FIX ", or `sudo ln -s /dev/null /etc/udev/rules.d/%s`. "
					     "Then replug the board.",
				  name);
		finding_add(
			findings, PROBLEM, fix,
			"brltty takes USB adapter %s for a braille display, and removes its port",
			usb_id);
	}
}

static void examine_brltty(const struct doctor *doctor, json_t *findings)
{
	OWNED(json) json_t *rules = load_brltty_rules();
	bool runs = is_running("brltty");
	if (!runs && !json_object_size(rules))
		return;
	size_t before = json_array_size(findings);
	OWNED(json) json_t *ids = ids_at_stake(doctor);
	const char *usb_id;
	json_t *lacks_port;
	json_object_foreach(ids, usb_id, lacks_port) {
		size_t so_far = json_array_size(findings);
		examine_claim(rules, usb_id, json_is_true(lacks_port), findings);
		if (runs && json_is_true(lacks_port) && json_array_size(findings) == so_far)
			finding_add(findings, NOTE, BRLTTY_FIX ", and replug the board.",
				    "USB adapter %s has no port, and brltty may have taken it",
				    usb_id);
	}
	if (json_array_size(findings) == before)
		finding_add(findings, FINE, NULL, "brltty is %s, but claims none of these adapters",
			    runs ? "running" : "installed");
}

void doctor_rivals(struct doctor *doctor, json_t *findings)
{
	examine_modem_manager(doctor, findings);
	examine_brltty(doctor, findings);
}

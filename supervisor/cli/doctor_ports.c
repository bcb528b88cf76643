/* Whether each port could be opened, judged without opening it, which would reset some boards. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "config/port_name.h"
#include "config/port_place.h"
#include "proto/file.h"
#include "proto/holders.h"
#include "supervisor/cli/doctor.h"

#define ANCESTORS_MAX 64
#define ABSENT_FIX "Plug the board in, with a cable that carries data, or correct serial.port."

struct port {
	const struct doctor *doctor;
	const char *label, *path;
	bool is_configured;
	struct stat status;
	json_t *findings;
};

static bool is_pty(const struct stat *status)
{
	return major(status->st_rdev) >= 136 && major(status->st_rdev) <= 143;
}

static bool is_tty(const struct port *port)
{
	OWNED(text) char *node = path_real(port->path);
	OWNED(text) char *entry = xasprintf("/sys/class/tty%s", strrchr(node, '/'));
	return S_ISCHR(port->status.st_mode) && (is_pty(&port->status) || access(entry, F_OK) == 0);
}

static char *service_fix(const struct port *port)
{
	if (!account_could_join(&port->status))
		return NULL;
	OWNED(text) char *user = account_user_name(port->doctor->service_account.uid);
	OWNED(text) char *group = account_group_name(port->status.st_gid);
	return xasprintf("Run `sudo usermod -aG %s %s`, then `sudo systemctl restart boardmux`.",
			 group, user);
}

/* With the system service, it is that user who opens the port, and not we. */
static void examine_access(const struct port *port)
{
	const struct doctor *doctor = port->doctor;
	bool for_service = doctor->knows_service_account;
	if (for_service ? account_may_use(&doctor->service_account, &port->status)
			: access(port->path, R_OK | W_OK) == 0)
		return;
	OWNED(text) char *fix = for_service ? service_fix(port) : account_own_fix(&port->status);
	OWNED(text) char *owner = account_user_name(port->status.st_uid);
	OWNED(text) char *group = account_group_name(port->status.st_gid);
	finding_add(
		port->findings, PROBLEM,
		fix
			?: "Give it a group that may read and write, as with a udev rule that has "
			   "GROUP=\"dialout\", MODE=\"0660\". In a container, pass it with "
			   "--device.",
		"%s: %s no permission to open %s (owner %s, group %s, mode %03o)", port->label,
		for_service ? "the system service has" : "you have", port->path, owner, group,
		port->status.st_mode & ACCESSPERMS);
}

/* A simulator keeps its own pty open, and reads only the other end. */
static bool is_far_end(const struct port *port, pid_t pid)
{
	if (!is_pty(&port->status))
		return false;
	OWNED(text) char *line = xasprintf("tty-index:\t%u\n", minor(port->status.st_rdev));
	OWNED(text) char *folder = xasprintf("/proc/%d/fdinfo", pid);
	OWNED(json) json_t *descriptors = folder_paths(folder);
	size_t index;
	json_t *fd;
	json_array_foreach(descriptors, index, fd) {
		const char *path = json_string_value(fd);
		OWNED(buffer) struct buffer info = { 0 };
		if (file_read(path, 4 * KIB, &info) && strstr(buffer_text(&info), line))
			return true;
	}
	return false;
}

static bool is_in_job(struct process process)
{
	for (int steps = 0; steps < ANCESTORS_MAX; steps++) {
		if (same_text(process.name, "boardmux-jail"))
			return true;
		if (!process_read(&process, process.parent))
			break;
	}
	return false;
}

static void judge_holder(const struct port *port, const struct holder *holder)
{
	const struct process *process = &holder->process;
	bool is_worker = same_text(process->name, "boardmux-worker");
	if (is_worker && process->parent != port->doctor->supervisor)
		finding_add(port->findings, NOTE,
			    "To share the board, use the same config and --state-dir as that one.",
			    "%s: another boardmux (pid %d) captures %s", port->label,
			    process->parent, port->path);
	else if (is_worker || is_in_job(*process))
		finding_add(port->findings, FINE, NULL, "%s: %s is in use by %s (pid %d)",
			    port->label, port->path, process->name, process->pid);
	else if (holder->has_lock || !is_far_end(port, process->pid))
		finding_add(port->findings, port->is_configured ? PROBLEM : NOTE,
			    "Close that program. `boardmux console` can watch beside an agent.",
			    "%s: %s (pid %d) holds %s%s", port->label, process->name, process->pid,
			    port->path, holder->has_lock ? " locked" : ", and may take its output");
}

static void examine_holders(const struct port *port)
{
	size_t count;
	struct holder *holders = holders_list(port->path, &count);
	bool is_lock_explained = holders_locker(&port->status) < 0;
	for (size_t i = 0; i < count; i++) {
		judge_holder(port, &holders[i]);
		is_lock_explained |= holders[i].has_lock;
	}
	free(holders);
	if (!is_lock_explained)
		finding_add(port->findings, PROBLEM, "`sudo fuser -v` on the port names it.",
			    "%s: a program that you cannot see holds %s locked", port->label,
			    port->path);
}

static void report_absent(const struct port *port)
{
	OWNED(buffer) struct buffer fix = { 0 };
	buffer_add_text(&fix, ABSENT_FIX);
	size_t index;
	json_t *adapter;
	json_array_foreach(port->doctor->adapters, index, adapter)
		buffer_printf(&fix, "%s%s",
			      index ? ", " : " Attached: ", get_text(adapter, "port"));
	finding_add(port->findings, PROBLEM, fix.data, "%s: %s is absent", port->label, port->path);
}

static void examine_node(struct port *port)
{
	size_t before = json_array_size(port->findings);
	if (stat(port->path, &port->status) < 0) {
		if (errno == ENOENT || errno == ENOTDIR)
			report_absent(port);
		else
			finding_add(port->findings, PROBLEM,
				    "Check the folders and links on its way.",
				    "%s: cannot reach %s: %m", port->label, port->path);
		return;
	}
	if (!is_tty(port)) {
		finding_add(port->findings, PROBLEM,
			    "Name a tty, such as /dev/ttyUSB0 or a /dev/serial/by-id link.",
			    "%s: %s is not a serial port", port->label, port->path);
		return;
	}
	examine_access(port);
	examine_holders(port);
	if (json_array_size(port->findings) == before)
		finding_add(port->findings, FINE, NULL, "%s: %s can be opened", port->label,
			    port->path);
}

static void examine_name(const struct doctor *doctor, const struct device_config *device,
			 json_t *findings)
{
	size_t index;
	json_t *adapter;
	json_array_foreach(doctor->adapters, index, adapter) {
		const char *better = get_text(adapter, "port");
		if (!same_text(get_text(adapter, "node"), device->port) ||
		    same_text(better, device->port))
			continue;
		OWNED(text) char *fix = xasprintf("Set serial.port to \"%s\".", better);
		finding_add(findings, NOTE, fix, "%s: %s may be another board after a replug",
			    device->id, device->port);
	}
}

static void examine_device(const struct doctor *doctor, const struct device_config *device,
			   json_t *findings)
{
	OWNED(port_place) struct port_place place = { 0 };
	struct error err;
	bool is_found = port_find(&place, device->port, &err);
	struct port port = { .doctor = doctor,
			     .label = device->id,
			     .path = is_found ? place.path : device->port,
			     .is_configured = true,
			     .findings = findings };
	if (port_is_remote(port.path))
		finding_add(findings, NOTE, NULL, "%s: %s is not tried, since that would open it",
			    device->id, port.path);
	else if (is_found)
		examine_node(&port);
	else if (err.kind == ERR_PORT_ABSENT)
		report_absent(&port);
	else
		finding_add(findings, PROBLEM, err.hint, "%s: %s: %s", device->id, device->port,
			    err.message);
	examine_name(doctor, device, findings);
}

void doctor_ports(struct doctor *doctor, json_t *findings)
{
	const struct config *config = doctor->config;
	for (size_t i = 0; i < config->device_count; i++) {
		const struct device_config *device = &config->devices[i];
		if (device->port && device->port_owner == device)
			examine_device(doctor, device, findings);
	}
	if (config->device_count)
		return;

	size_t index;
	json_t *adapter;
	json_array_foreach(doctor->adapters, index, adapter)
		examine_node(&(struct port){ .doctor = doctor,
					     .label = get_text(adapter, "usb_id"),
					     .path = get_text(adapter, "node"),
					     .findings = findings });
	if (!json_array_size(doctor->adapters))
		finding_add(findings, NOTE, "Plug a board in, with a cable that carries data.",
			    "no USB serial port is attached");
}

/* Which supervisor or service the other subcommands would reach, found without starting one. */
#include <glob.h>
#include <grp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "config/search.h"
#include "proto/file.h"
#include "proto/process.h"
#include "supervisor/cli/doctor.h"
#include "supervisor/cli/reach.h"

#define SERVICE_USER "boardmux"
#define UNIT_FILES \
	"{/lib,/usr/lib,/usr/local/lib,/run,/etc}/systemd/system/boardmux.service{,.d/*.conf}"

static bool proc_file_has(pid_t pid, const char *name, const char *text)
{
	OWNED(text) char *path = xasprintf("/proc/%d/%s", pid, name);
	OWNED(buffer) struct buffer bytes = { 0 };
	file_read(path, 16 * KIB, &bytes);
	return memmem(buffer_text(&bytes), bytes.length, text, strlen(text));
}

/* The daemon of that unit, or one that was started on that socket by hand; else 0. */
static pid_t find_daemon(const char *socket, const char *slice)
{
	size_t count;
	struct process *processes = process_list(&count);
	pid_t found = 0;
	for (size_t i = 0; i < count && !found; i++) {
		pid_t pid = processes[i].pid;
		if (pid == getpid() || !same_text(processes[i].name, "boardmux") ||
		    !proc_file_has(pid, "cmdline", "daemon"))
			continue;
		if (proc_file_has(pid, "cmdline", socket) ||
		    (proc_file_has(pid, "cgroup", slice) &&
		     proc_file_has(pid, "cgroup", "/boardmux.service")))
			found = pid;
	}
	free(processes);
	return found;
}

static void join_groups(struct account *account, char *names)
{
	for (const char *name; (name = strsep(&names, " \t"));) {
		const struct group *group = getgrnam(name);
		if (group)
			account_join(account, group->gr_gid);
	}
}

/* Every value of `key` in the unit and its drop-ins, each after a blank. */
static void read_unit(struct buffer *values, const char *key)
{
	glob_t files;
	if (glob(UNIT_FILES, GLOB_BRACE, NULL, &files) != 0)
		return;
	for (size_t i = 0; i < files.gl_pathc; i++) {
		OWNED(buffer) struct buffer unit = { 0 };
		file_read(files.gl_pathv[i], 64 * KIB, &unit);
		char *unread = unit.data;
		for (const char *line; (line = strsep(&unread, "\n"));) {
			if (starts_with(line, key))
				buffer_printf(values, " %s", line + strlen(key));
		}
	}
	globfree(&files);
}

static bool account_of_unit(struct account *out)
{
	OWNED(buffer) struct buffer users = { 0 };
	OWNED(buffer) struct buffer groups = { 0 };
	read_unit(&users, "User=");
	read_unit(&groups, "SupplementaryGroups=");
	if (!account_by_name(out, users.length ? strrchr(users.data, ' ') + 1 : SERVICE_USER))
		return false;
	join_groups(out, groups.data);
	return true;
}

static void judge_welcome(const struct doctor *doctor, const struct session *session,
			  const char *title, json_t *findings)
{
	const char *served = get_text(session->welcome, "config_path");
	finding_add(findings, FINE, NULL, "%s is running: pid %d, version %s, with %s", title,
		    doctor->supervisor, get_text(session->welcome, "version") ?: "unknown",
		    served ?: "no config");
	OWNED(text) char *mismatch = reach_mismatch(session);
	if (mismatch)
		finding_add(findings, PROBLEM,
			    doctor->uses_system_service ? "Run `sudo systemctl restart boardmux`."
							: "Run `boardmux stop`.",
			    "%s", mismatch);
	if (get_flag(session->welcome, "config_is_broken"))
		finding_add(findings, PROBLEM, "`boardmux status` shows the error.",
			    "%s could not load its config", title);
	OWNED(text) char *theirs = served ? path_real(served) : NULL;
	OWNED(text) char *ours =
		doctor->instance.config ? path_real(doctor->instance.config) : NULL;
	if (theirs && ours && !same_text(theirs, ours))
		finding_add(findings, PROBLEM,
			    "Name that one with --config, or run `boardmux stop`.",
			    "%s serves %s, not %s", title, theirs, ours);
}

/* Returns false if nothing listens there. */
static bool greet(struct doctor *doctor, const char *socket, const char *title, json_t *findings)
{
	struct options options = *doctor->options;
	options.socket = socket;
	options.lease = NULL;
	struct error err;
	OWNED(session) struct session session;
	if (reach_supervisor(&session, &options, 0, &err)) {
		doctor->supervisor = (pid_t)get_int(session.welcome, "pid");
		judge_welcome(doctor, &session, title, findings);
		return true;
	}
	if (err.kind != ERR_NO_SUPERVISOR)
		finding_add(findings, PROBLEM, err.hint, "%s", err.message);
	return err.kind != ERR_NO_SUPERVISOR;
}

/* To connect would make systemd start the service, and that opens every port. */
static void examine_service(struct doctor *doctor, const char *socket, pid_t daemon,
			    const char *title, json_t *findings)
{
	struct stat status;
	if (stat(socket, &status) == 0 && access(socket, W_OK) < 0) {
		OWNED(text) char *fix = account_own_fix(&status);
		finding_add(findings, PROBLEM, fix ?: "Check the socket's owner and mode.",
			    "you may not connect to %s at %s", title, socket);
	} else if (!daemon || !greet(doctor, socket, title, findings)) {
		finding_add(findings, FINE, NULL, "%s is not running, but has its socket at %s",
			    title, socket);
	}
	finding_add(findings, NOTE, NULL,
		    "under systemd, a crash of the supervisor also ends a flash that is under way");
}

static void examine_system_service(struct doctor *doctor, json_t *findings)
{
	pid_t daemon = find_daemon(SYSTEM_SOCKET, ":/system.slice/");
	struct account *account = &doctor->service_account;
	doctor->uses_system_service = true;
	doctor->knows_service_account =
		daemon ? account_of_process(account, daemon) : account_of_unit(account);
	examine_service(doctor, SYSTEM_SOCKET, daemon, "the system service", findings);
	if (!doctor->knows_service_account)
		finding_add(findings, PROBLEM, "Run `sudo systemd-sysusers`.",
			    "the system service's user does not exist");
	finding_add(findings, NOTE, NULL,
		    "commands and the sandbox are tried as you; the service has its own user, PATH "
		    "and limits");
}

/* In the order of instance_find(). */
static bool examine_services(struct doctor *doctor, json_t *findings)
{
	const char *named = doctor->options->socket;
	bool by_default = doctor->instance.is_default && !named;
	OWNED(text) char *socket = instance_user_socket();
	OWNED(text) char *slice = xasprintf("/user@%u.service/", geteuid());
	OWNED(text) char *users_config = path_resolve("/", USER_CONFIG);
	if ((by_default || same_text(named, socket)) && access(socket, F_OK) == 0) {
		examine_service(doctor, socket, find_daemon(socket, slice), "your service",
				findings);
		return true;
	}
	by_default &= !same_text(doctor->instance.config, users_config);
	if ((by_default || same_text(named, SYSTEM_SOCKET)) && access(SYSTEM_SOCKET, F_OK) == 0)
		examine_system_service(doctor, findings);
	return doctor->uses_system_service;
}

void doctor_supervisor(struct doctor *doctor, json_t *findings)
{
	const char *named = doctor->options->socket;
	OWNED(text) char *own = instance_socket();
	if ((!named && greet(doctor, own, "the supervisor", findings)) ||
	    examine_services(doctor, findings) ||
	    (named && greet(doctor, named, "the supervisor", findings)))
		return;
	if (named)
		finding_add(findings, NOTE, "Start one there with `boardmux daemon`.",
			    "no supervisor is running at %s", named);
	else
		finding_add(findings, FINE, NULL, "none is running; one starts when it is needed");
}

/* /profile.*: which profile replies are read by. The gate goes on heeding the configured one. */
#include <fcntl.h>
#include <string.h>

#include "config/profile/profile.h"
#include "proto/file.h"
#include "proto/text.h"
#include "worker/profile/device_line.h"
#include "worker/profile/exchange.h"
#include "worker/profile/folder.h"
#include "worker/profile/slash.h"
#include "worker/profile/status.h"
#include "worker/profile/talk.h"
#include "worker/profile/variables.h"

#define FETCH_MS 5000

static json_t *parse(struct run *run, const char *origin, const struct buffer *bytes)
{
	OWNED(json) json_t *warnings = json_array();
	json_t *profile = profile_parse(origin, bytes, warnings, &run->err);
	size_t index;
	json_t *warning;
	json_array_foreach(warnings, index, warning)
		run_say(run, "warning: %s", json_string_value(warning));
	return profile;
}

static json_t *read_file(struct run *run, const char *name)
{
	OWNED(buffer) struct buffer bytes = { 0 };
	OWNED(text) char *path = folder_profile_path(name);
	const json_t *lent = json_object_get(run->request->body, "lent");
	if (same_text(get_text(lent, "path"), path))
		text_add_from_hex(&bytes, get_text(lent, "hex") ?: "");
	else if (!folder_read_profile(name, PROFILE_BYTES_MAX, &bytes, &run->err))
		return NULL;
	return parse(run, name, &bytes);
}

static json_t *fetch(struct run *run, const char *command)
{
	OWNED(text) char *line = variables_expand(run, command);
	OWNED(reply) struct reply reply = { 0 };
	if (!line || !device_line_check(run, line) ||
	    !exchange_run(run, line,
			  &(struct awaited){ .format = FORMAT_JSON, .timeout_ms = FETCH_MS }, false,
			  &reply) ||
	    run->is_rehearsal)
		return NULL;
	OWNED(text) char *text = reply_text(&reply);
	OWNED(buffer) struct buffer bytes = { 0 };
	buffer_add_text(&bytes, text);
	if (!*text)
		fail(&run->err, ERR_COMMAND, "", "No response within %dms", FETCH_MS);
	return *text ? parse(run, "the device's answer", &bytes) : NULL;
}

static bool show_info(struct run *run, const struct words *words)
{
	json_t *info = status_of_profile();
	const char *revision = get_text(info, "revision") ?: "";
	if (talk.active)
		run_say(run, "%s: revision %s, %zu command%s", talk.active->source,
			*revision ? revision : "not given", talk.active->count,
			talk.active->count == 1 ? "" : "s");
	else
		run_say(run, "No profile is loaded.");
	return run_set_value(run, json_incref(json_object_get(info, "revision"))) &&
	       run_set_data(run, info);
}

/* The higher revision wins, then the later date, then the device's own copy. */
static bool is_outranked(const json_t *fetched, const json_t *known)
{
	int order = strverscmp(get_text(known, "profile_revision") ?: "",
			       get_text(fetched, "profile_revision") ?: "");
	return (order
			?: strcmp(get_text(known, "profile_date") ?: "",
				  get_text(fetched, "profile_date") ?: "")) > 0;
}

/* The file is followed as it changes, so it needs no reading. */
static bool load_configured(struct run *run, const struct words *words)
{
	const char *fault = get_text(run->request->body, "profile_fault");
	if (fault)
		return fail(&run->err, ERR_CONFIG, "The last good profile stays in force.", "%s",
			    fault);
	talk_activate(talk.books[0]);
	return talk.active ? show_info(run, words)
			   : run_fail(run, "The device has no profile; name a file, or cmd=");
}

static bool load(struct run *run, const struct words *words)
{
	const char *command = get_text(words->named, "cmd");
	const char *path = words_at(words, 0);
	struct rulebook *configured = talk.books[0];
	if (run->is_rehearsal)
		return !command || fetch(run, command) || !run->data;
	if (!command && (!path || (configured && same_text(path, configured->source))))
		return load_configured(run, words);
	OWNED(json) json_t *profile = command ? fetch(run, command) : read_file(run, path);
	if (profile && command && talk.active && is_outranked(profile, talk.active->profile)) {
		run_say(run, "The device's profile is older than the one in use, which stays.");
		return show_info(run, words);
	}
	OWNED(text) char *source =
		command ? xasprintf("cmd=%.200s", command) : folder_profile_path(path);
	return profile && talk_load(source, TAKE(profile), &run->err) && show_info(run, words);
}

static bool unload(struct run *run, const struct words *words)
{
	talk_activate(NULL);
	run_say(run, "Replies are no longer parsed. What the profile forbids still holds.");
	return true;
}

static bool validate(struct run *run, const struct words *words)
{
	const char *path = words_at(words, 0);
	OWNED(json) json_t *profile = read_file(run, path);
	if (!profile)
		return false;
	size_t count = json_object_size(json_object_get(profile, "commands"));
	run_say(run, "%s is valid: %zu commands", path, count);
	return run_set_value(run, json_true()) &&
	       run_set_data(run, json_pack("{sb sI}", "valid", true, "command_count",
					   (json_int_t)count));
}

/* Only as a new .json file, since the user's own are never rewritten. */
static bool save(struct run *run, const struct words *words)
{
	OWNED(text) char *usual = xasprintf("%s.profile.json", folder_device_name());
	const char *name = words_at(words, 0) ?: usual;
	if (!talk.active)
		return run_fail(run, "No profile is loaded");
	if (judge_has_policy() && !talk.books[0])
		return fail(
			&run->err, ERR_FORBIDDEN, "",
			"The device's policy goes by its profile, so only the user may write one");
	if (!same_text(strrchr(name, '.'), ".json"))
		return run_fail(run, "A profile's name must end in .json");
	OWNED(fd) int fd = folder_open(NULL, name, O_WRONLY | O_CREAT | O_EXCL, &run->err);
	if (fd < 0)
		return false;
	OWNED(text) char *path = folder_path(NULL, name);
	if (json_dumpfd(talk.active->profile, fd, JSON_INDENT(2) | JSON_REAL_PRECISION(15)) < 0 ||
	    !file_write_all(fd, "\n", 1)) {
		folder_remove(NULL, name, &run->err);
		return fail(&run->err, ERR_STORAGE, "", "Cannot write %s", path);
	}
	return run_set_value(run, json_string(path));
}

const struct slash_handler profile_commands[] = {
	{ "profile", show_info, false },
	{ "profile.info", show_info, false },
	{ "profile.load", load, true },
	{ "profile.unload", unload, false },
	{ "profile.validate", validate, false },
	{ "profile.save", save, false },
	{ 0 },
};

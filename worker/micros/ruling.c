#include "worker/micros/ruling.h"

#include <string.h>

#include "worker/micros/lore.h"

/* clang-format off */
static const struct {
	const char *name, *subject, *advice;
} wording[MICROS_RULE_COUNT] = {
	[RULE_CONF_WRITE] = { "conf-write", "Configuration writes", "`conf KEY` reads a key. " },
	[RULE_SECRET_READ] = { "secret-read", "Reads of passwords",
			       "`conf dump` shows all other keys. " },
	[RULE_NON_LITERAL] = { "non-literal", "Arguments and names that the board would evaluate",
			       "Write MODULE FUNCTION, then numbers, quoted strings, True, False, "
			       "None, or tuples or lists of them, with or without a keyword. " },
	[RULE_INTERNAL_FUNCTION] = { "internal-function", "Private and imported functions",
				     "`MODULE help` lists the public ones. " },
	[RULE_WEBREPL] = { "webrepl", "Remote Python prompts", "" },
	[RULE_REBOOT] = { "reboot", "Reboots", "" },
	[RULE_PACKAGE_CHANGE] = { "package-change", "Changes to packages and files", "" },
	[RULE_TASK_KILL] = { "task-kill", "Commands that stop a task", "" },
	[RULE_MAINTENANCE] = { "maintenance", "Maintenance functions", "" },
	[RULE_REMOTE] = { "remote", "Commands for other boards", "" },
};
/* clang-format on */

unsigned ruling_rules_of(const char *command)
{
	unsigned rules = 0;
	for (enum micros_rule rule = 0; rule < MICROS_RULE_COUNT; rule++) {
		if (lore_match(micros_policy_keys[rule].name, command))
			rules |= RULE_BIT(rule);
	}
	return rules;
}

static void tighten(struct ruling *ruling, enum micros_verdict verdict, const char *rule,
		    const char *subject, const char *advice, const char *key)
{
	if (verdict <= ruling->verdict)
		return;
	ruling->verdict = verdict;
	ruling->rule = rule;
	OWNED(text) char *hint =
		xasprintf("%sOnly the user can change this, with micros.policy.%s.", advice, key);
	if (verdict == MICROS_DENY)
		fail(&ruling->why, ERR_FORBIDDEN, hint, "Command denied: %s are not allowed.",
		     subject);
	else
		fail(&ruling->why, ERR_CONFIRMATION,
		     "If the user agrees, call again with confirm: true.",
		     "Command denied: %s need a confirmation.", subject);
}

/* So that `cluster *` does not let `cluster cfgput` through by accident. */
static bool spells_out_two_words(const char *pattern)
{
	const char *gap = strchr(pattern, ' ');
	return gap && pattern + strcspn(pattern, "*?[") >= strchrnul(gap + 1, ' ');
}

void ruling_weigh(struct ruling *ruling, const char *command, unsigned rules)
{
	enum micros_verdict listed = MICROS_ALLOW;
	const char *pattern = micros_policy_on_command(ruling->policy, command, &listed);
	for (enum micros_rule rule = 0; rule < MICROS_RULE_COUNT; rule++) {
		if (!(rules & RULE_BIT(rule)))
			continue;
		enum micros_verdict verdict = micros_policy_on_rule(ruling->policy, rule);
		/* These two are about a command's form, of which a pattern says nothing. */
		bool is_overruled = pattern && rule != RULE_NON_LITERAL && rule != RULE_REMOTE &&
				    (verdict != MICROS_DENY || spells_out_two_words(pattern));
		if (!is_overruled)
			tighten(ruling, verdict, wording[rule].name, wording[rule].subject,
				wording[rule].advice, micros_policy_keys[rule].name);
	}
	if (listed == MICROS_ALLOW)
		return;
	OWNED(text) char *subject = xasprintf("Commands that match `%s`", pattern);
	tighten(ruling, listed, "listed", subject, "", listed == MICROS_DENY ? "deny" : "confirm");
}

/* Nothing tells what a module's function does, so only the user can vouch for one. */
void ruling_guard(struct ruling *ruling, const char *command, const char *as_sent)
{
	if (ruling->verdict == MICROS_DENY || !micros_policy_is_read_only(ruling->policy))
		return;
	enum micros_verdict listed = MICROS_DENY;
	micros_policy_on_command(ruling->policy, command, &listed);
	if (listed == MICROS_ALLOW || lore_match("harmless", as_sent))
		return;
	ruling->verdict = MICROS_DENY;
	ruling->rule = "read-only";
	fail(&ruling->why, ERR_FORBIDDEN,
	     "Only `micros.policy.allow` in the config can let more through.",
	     "Command denied: the device is read-only.");
}

void ruling_reject(struct ruling *ruling, const struct error *why)
{
	if (ruling->verdict == MICROS_DENY)
		return;
	ruling->verdict = MICROS_DENY;
	ruling->rule = "malformed";
	fail(&ruling->why, ERR_FORBIDDEN, why->hint, "Command denied: %s", why->message);
}

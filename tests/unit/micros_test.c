/* The micrOS policy, and the reading of what a board sends. */
#include "tests/unit/unit.h"

#include <string.h>

#include "worker/micros/command.h"
#include "worker/micros/features.h"
#include "worker/micros/pipeline.h"
#include "worker/micros/reply.h"
#include "worker/micros/wire.h"

static void plan(struct pipeline *pipeline, const char *joined, const json_t *policy)
{
	OWNED(json) json_t *commands = json_array();
	for (const char *end; (end = strstr(joined, "<a>")); joined = end + strlen("<a>"))
		json_array_append_new(commands, json_stringn(joined, end - joined));
	json_array_append_new(commands, json_string(joined));
	pipeline_plan(pipeline, commands, policy);
}

/* `expected` is "allow", or the verdict and the rule. The command is there for the message. */
static void assert_ruling(const json_t *policy, const char *commands, const char *expected)
{
	static const char *const verdicts[] = { "allow", "confirm ", "deny " };
	OWNED(pipeline) struct pipeline pipeline;
	plan(&pipeline, commands, policy);
	OWNED(text) char *got = xasprintf("%s: %s%s", commands, verdicts[pipeline.ruling.verdict],
					  pipeline.ruling.rule ?: "");
	OWNED(text) char *wanted = xasprintf("%s: %s", commands, expected);
	assert_string_equal(got, wanted);
}

static void assert_all(const char *expected, const char *const *commands)
{
	for (; *commands; commands++)
		assert_ruling(NULL, *commands, expected);
}

#define ASSERT_ALL(expected, ...) assert_all(expected, CHOICES(__VA_ARGS__))

/* clang-format off */
static void everyday_calls_pass(void **state)
{
	ASSERT_ALL("allow",
		"version", "hello", "help", "help lm", "modules >json", "nosuch", "exit", ">json",
		"task list", "task list >json", "task show system.clock", "task show L298N.speed",
		"dht22 measure log=False", "L298N speed 10", "rgb help True >json", "genIO help",
		"rgb color r=10 g=0x1F b=-3 smooth=True", "rgb transition sec=.5 wake=None 1e-3 2.",
		"rgb color 1, 2,3", "roboarm play (1,2) [3, (4,)] {'a':1} () b\"x\"",
		"system notify \"conf utc 1; reboot (now) + x\"", "system notify 'it\\'s \"é\" \\n'",
		"system notify \"a&b\" >json", "system notify \"\"", "system\t clock",
		"system clock &", "system clock &&1000", "system clock >json &", "system clock &500",
		"system heartbeat >>node02.local", "cluster run \"rgb toggle state=True\"",
		"presence subscribe_intercon on=\"lamp.local rgb toggle True\" off=\"\"",
		"pacman ls", "pacman cat \"logs/err.log\"", "pacman cachedump", "pacman cachedump ext='pds'",
		"system alarms", "system alarms clean=False", "gameOfLife reset", "myreboot now",
		"cluster cfgget \"utc\"", "web cfgget key='devfid' >json", "genIO pinmap", "genIO get_in 4",
		"roboarm play (\"a\", \"b\") \"c\" \"d\"",
		"conf", "conf webui", "conf dump", "conf dump soc", "conf<a>webui<a>noconf",
		"conf<a>webui<a>devfid", "conf<a>dump soc", "conf<a>help lm", "conf<a>utc<a>noconf<a>rgb toggle",
		"conf webui<a>system heartbeat", "conf<a>exit<a>rgb toggle");
}

static void configuration_is_not_written(void **state)
{
	ASSERT_ALL("deny conf-write",
		"conf utc 120", "CONF utc 120", "conf<a>utc 120", "version<a>conf<a>utc 121",
		"configure<a>utc 122", "confetti<a>utc 1", "conf webui<a>utc 123", "conf conf utc 1",
		"conf<a>noconf<a>conf<a>utc 1", "conf<a>conf webui<a>other 1", "conf<a>webui >json",
		"conf<a>utc 1 >>node02", "conf<a>exit now", "conf<a>NOCONF<a>utc 1", "conf<a>task list",
		"conf<a>noconf >>node02<a>conf<a>utc\t1", "conf >>node02", "reboot<a>conf utc 1",
		"cluster cfgput \"utc\" 124", "web cfgput 'utc' 1 &", "cluster sync_wifi",
		"cluster _update_wifi \"a\" \"b\"", "cluster run \"cluster cfgput 'utc' 1\"",
		"cluster run \"conf\"", "cluster cfgput \"utc\" 1 >>node02 >json");
}

static void secrets_are_not_read(void **state)
{
	ASSERT_ALL("deny secret-read",
		"conf appwd", "conf<a>stapwd", "conf webui<a>appwd", "cluster cfgget \"appwd\"",
		"cluster cfgget \"\\x61ppwd\"", "cluster cfgget \"utc\" \"appwd\"", "web cfgget key='stapwd'",
		"web cfgget", "pacman cat \"/config/node_config.json\"",
		"pacman cat \"node\\x5fconfig.json\"", "sdcard read_file '../config/node_config.json'");
	ASSERT_ALL("deny webrepl",
		"webrepl", "webreplx", "webrepl --update", "conf<a>webrepl", "conf webrepl",
		"webrepl >>node02");
}

static void nothing_is_evaluated(void **state)
{
	ASSERT_ALL("deny non-literal",
		"rgb color 30+30", "rgb toggle on", "rgb color f()", "rgb color (1)(2)", "rgb color 1).x(",
		"rgb color ) (", "rgb color (", "rgb color \"a\".b", "rgb color \"a\"[0]", "rgb color 1if",
		"rgb color f\"{x}\"", "rgb color \"\"\"a\" \"b\"\"\"", "rgb color \"a\\\" \" x \"", "rgb color \"a",
		"rgb color *[1]", "rgb color Truely", "rgb color inf", "rgb color -x", "rgb color 1e",
		"rgb color x==1", "rgb color (x=1)", "rgb color [x:=1]", "rgb color 1#", "rgb color 1..real",
		"rgb color()", "rgb a.b", "rgb;x color", "rgb;x() &", "rgb 1", "rgb color 1 x &",
		"rgb color 1\u00a0x", "rgb color x >>node02", "rgb color >>a$",
		"cluster run (\"cluster\" \" cfgput 'utc' 1\")", "pacman cat (\"node_\" \"config.json\")",
		"pacman cat [b'node_' b'config.json']",
		"cluster run \"rgb color 1+1\"", "cluster run \"\\x72eboot\"");
	ASSERT_ALL("deny internal-function",
		"cluster _run \"version\"", "rgb __init", "rgb Pin 2", "cluster exec_cmd ['reboot']",
		"cluster soft_reset", "pacman remove_file \"x\"", "sdcard remove \"x\"");
}

static void drastic_commands_need_a_confirmation(void **state)
{
	ASSERT_ALL("confirm reboot",
		"reboot", "reboot -h", "version<a>reboot", "conf<a>reboot", "conf reboot", "reboot >>node02",
		"cluster run \"reboot\"", "cluster run cmd='cluster run \"reboot\"'",
		"espnow send \"peer\" \"reboot -h\"", "presence subscribe_intercon \"a reboot\" \"\"");
	ASSERT_ALL("confirm package-change",
		"pacman rm \"x\"", "pacman rmdir \"x\" &", "pacman makedir \"x\"", "pacman install \"x\"",
		"pacman uninstall \"x\" pwd=\"y\"", "pacman upgrade", "pacman unload", "pacman delmod \"x\"",
		"pacman del_duplicates", "pacman cachedump delete=\"x\"", "pacman cachedump \"x\"",
		"pacman cachedump ext='a',delete='x'");
	ASSERT_ALL("confirm task-kill", "task kill server", "task kill a.b &", "task kill x >>node02");
	ASSERT_ALL("confirm maintenance",
		"system setclock 2026 1 1 0 0 0", "system alarms clean=True", "system alarms 1",
		"sdcard write_file \"a\" \"b\"", "fileserver mounts_write_access data=True",
		"robustness memory_leak 50", "genIO set_out 2 True");
}
/* clang-format on */

static void what_the_board_would_misread_is_never_sent(void **state)
{
	OWNED(json) json_t *loose = json_pack("[{sss[s]}]", "non_literal", "allow", "allow", "*");
	OWNED(text) char *longest = xasprintf("%-*s", COMMAND_MAX, "version");
	OWNED(text) char *too_long = xasprintf("%-2048s%s", "version", "reboot");
	assert_ruling(loose, longest, "allow");
	const char *const *commands =
		CHOICES(too_long, "version\nreboot", " ", "conf<a>utc\0341", "conf<a>utc\u00a01",
			"task kill\u2003server", "system notify \"a&b\"");
	for (; *commands; commands++)
		assert_ruling(loose, *commands, "deny malformed");
}

static void a_device_overrules_the_policy_for_all(void **state)
{
	OWNED(json) json_t *own = json_loads(
		"{\"reboot\": \"allow\", \"confirm\": [\"conf webui\"], \"deny\": [\"* toggle\"],"
		" \"allow\": [\"rgb status\", \"conf utc\", \"genIO *\", \"cluster *\"]}",
		0, NULL);
	OWNED(json) json_t *shared = json_loads("{\"reboot\": \"deny\", \"task_kill\": \"deny\","
						" \"remote\": \"confirm\", \"deny\": [\"rgb\"]}",
						0, NULL);
	OWNED(json) json_t *policy = micros_policy_combine(own, shared);
	static const char *const cases[][2] = {
		{ "reboot", "allow" },
		{ "task kill x", "deny task-kill" },
		{ "rgb  color 1 2 3 &", "deny listed" },
		{ "rgb status", "allow" },
		{ "rgb status >>node02", "confirm remote" },
		{ "rgbcct status", "allow" },
		{ "cluster run \"cct toggle\"", "deny listed" },
		{ "conf<a>utc 120", "allow" },
		{ "conf webui True", "confirm listed" },
		{ "conf devfid x", "deny conf-write" },
		{ "genIO set_out 2", "allow" },
		{ "genIO set_out 1+1", "deny non-literal" },
		{ "cluster cfgput \"utc\" 1", "deny conf-write" },
	};
	for (size_t i = 0; i < COUNT(cases); i++)
		assert_ruling(policy, cases[i][0], cases[i][1]);
}

static void each_step_knows_its_mode(void **state)
{
	OWNED(pipeline) struct pipeline pipeline;
	plan(&pipeline, "conf webui<a>devfid<a>rgb  toggle<a>configure<a>modules<a>noconf x", NULL);
	OWNED(buffer) struct buffer steps = { 0 };
	for (size_t i = 0; i < pipeline.count; i++)
		buffer_printf(&steps, "%s%s;", pipeline.steps[i].is_configuring ? "#" : "",
			      pipeline.steps[i].text ?: "");
	assert_string_equal(steps.data, "#webui;#devfid;rgb toggle;#;#modules;;");
}

static void pieces_of_any_size_read_alike(void **state)
{
	static const char sent[] = "n $ ~~~ a $ \n h\u00e9 \r\nm $ \n[configure] n $ Bye!\n";
	for (size_t size = 1; size < sizeof(sent); size++) {
		OWNED(buffer) struct buffer inbox = { 0 };
		OWNED(buffer) struct buffer line = { 0 };
		OWNED(buffer) struct buffer seen = { 0 };
		struct prompt prompt = { 0 };
		for (size_t at = 0; at < strlen(sent); at += size) {
			buffer_add(&inbox, sent + at, strnlen(sent + at, size));
			for (enum wire_item item; (item = wire_next(&inbox, &line, &prompt));)
				buffer_printf(&seen, "%d%s|", item,
					      item == WIRE_PROMPT ? prompt.name : line.data);
		}
		assert_string_equal(seen.data, "3n|2~~~ a $|1 h\u00e9|1m $|3n|1Bye!|");
		assert_int_equal(prompt.mode, SHELL_CONFIGURING);
	}
}

static void secrets_are_hidden_wherever_they_stand(void **state)
{
	OWNED(buffer) struct buffer lines = { 0 };
	buffer_add_text(&lines, "  stapwd    :   a b\n{\"appwd\": \"x\"}\nis Secret12!\n utc: 1\n");
	OWNED(json) json_t *passwords = json_pack("[s]", "Secret12");
	reply_hide_secrets(&lines, &(struct secrecy){ .passwords = passwords });
	assert_string_equal(lines.data, "  stapwd    : ***\n{\"appwd\": ***\nis ***!\n utc: 1\n");
}

static void help_is_read_line_by_line_if_it_is_no_json(void **state)
{
	OWNED(buffer) struct buffer lines = { 0 };
	buffer_add_text(&lines, "~~~ loading\n measure log=False,\n [hint] no function,\n load\n");
	OWNED(json) json_t *functions = features_functions(&lines, &(size_t){ KIB });
	OWNED(json) json_t *expected = json_pack("[ss]", "measure log=False", "load");
	assert_true(json_equal(functions, expected));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(everyday_calls_pass),
		cmocka_unit_test(configuration_is_not_written),
		cmocka_unit_test(secrets_are_not_read),
		cmocka_unit_test(nothing_is_evaluated),
		cmocka_unit_test(drastic_commands_need_a_confirmation),
		cmocka_unit_test(what_the_board_would_misread_is_never_sent),
		cmocka_unit_test(a_device_overrules_the_policy_for_all),
		cmocka_unit_test(each_step_knows_its_mode),
		cmocka_unit_test(pieces_of_any_size_read_alike),
		cmocka_unit_test(secrets_are_hidden_wherever_they_stand),
		cmocka_unit_test(help_is_read_line_by_line_if_it_is_no_json),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The tools of esp32-mcp. A reply is the board's own object; a failure is plain text. */
#include <string.h>

#include "config/esp32.h"
#include "proto/text.h"
#include "supervisor/tools/esp32_arguments.h"
#include "supervisor/tools/turn.h"

#define RELAY_MAX 8
#define PIN_MAX 39

/* The original's two kinds keep its words alone. Others are named by their type. */
static void refuse(struct call *call, const struct error *err)
{
	OWNED(buffer) struct buffer text = { 0 };
	if (err->kind == ERR_ARGUMENT)
		buffer_printf(&text, "invalid arguments: %s", err->message);
	else if (err->kind == ERR_COMMAND || err->kind == ERR_TIMEOUT)
		buffer_printf(&text, "device error: %s", err->message);
	else
		buffer_printf(&text, "device error: %s: %s", error_type(err->kind), err->message);
	if (err->hint[0])
		buffer_printf(&text, "\nHint: %s", err->hint);
	call_reply(call, text_json(text.data, text.length), true);
}

static const char *token_of(const struct turn *turn)
{
	return remote_secret(turn->config->esp32, "token", turn->call->caller->origin);
}

static void fail_with(struct turn *turn, const struct error *err)
{
	struct error why = *err;
	const char *variable = get_text(turn->config->esp32, "token_env");
	if (variable && !token_of(turn) && starts_with(why.message, "device returned HTTP 401")) {
		OWNED(text) char *hint = xasprintf("No token was sent: %s is not set.", variable);
		fail(&why, why.kind, hint, "%s", why.message);
	}
	turn_fail(turn, &why);
}

static void on_answer(struct exchange *exchange, json_t *result, const struct error *err)
{
	struct turn *turn = TURN_OF(exchange);
	struct call *call = turn->call;
	if (!result) {
		fail_with(turn, err);
		return;
	}
	turn_end(turn);
	call->reply_text = json_object_get(result, "text");
	call_reply(call, json_incref(json_object_get(result, "object")), false);
}

static void send_request(struct turn *turn, const char *path)
{
	bool is_post = turn->call->tool->is_command;
	const char *token = token_of(turn) ?: "";
	struct error err;
	if (is_post && !typed_may_change(turn->config, &err)) {
		turn_fail(turn, &err);
		return;
	}
	if (esp32_token_flaw(token)) {
		fail(&err, ERR_CONFIG, "Correct the variable that token_env names.",
		     "the token of device %s %s", turn->config->id, esp32_token_flaw(token));
		turn_fail(turn, &err);
		return;
	}
	call_trace(turn->call,
		   json_pack("{ss ss ss ss}", "event", "esp32_request", "device_id",
			     turn->config->id, "method", is_post ? "POST" : "GET", "path", path));
	remote_ask(fleet_remote(turn->config), &turn->exchange, MSG_HTTP,
		   json_pack("{sb ss ss}", "is_post", is_post, "path", path, "token", token),
		   on_answer);
}

static void ask_health(struct turn *turn)
{
	send_request(turn, "/health");
}

static void ask_sensors(struct turn *turn)
{
	send_request(turn, "/sensors");
}

static void ask_relay(struct turn *turn)
{
	const json_t *arguments = turn->call->arguments;
	OWNED(text) char *path = xasprintf("/relay/%d/%s", (int)get_int(arguments, "relay"),
					   get_text(arguments, "state"));
	send_request(turn, path);
}

static void ask_gpio(struct turn *turn)
{
	const json_t *arguments = turn->call->arguments;
	OWNED(buffer) struct buffer path = { 0 };
	buffer_printf(&path, "/gpio?pin=%d", (int)get_int(arguments, "pin"));
	if (json_object_get(arguments, "value"))
		buffer_printf(&path, "&value=%d", (int)get_int(arguments, "value"));
	if (get_text(arguments, "mode"))
		buffer_printf(&path, "&mode=%s", get_text(arguments, "mode"));
	send_request(turn, path.data);
}

/* Reads take a turn too, since a board serves one client at a time. */
static void health(struct call *call)
{
	turn_take(call, NETWORK_ONLY, CAN_ESP32, ask_health);
}

static void read_sensors(struct call *call)
{
	turn_take(call, NETWORK_ONLY, CAN_ESP32, ask_sensors);
}

static void set_relay(struct call *call)
{
	turn_take(call, NETWORK_ONLY, CAN_ESP32, ask_relay);
}

static void use_gpio(struct call *call)
{
	turn_take(call, NETWORK_ONLY, CAN_ESP32, ask_gpio);
}

/* clang-format off */
#define COMMON .idempotent = true, .sole_ability = CAN_ESP32, .vet = esp32_vet, .refuse = refuse
#define READS COMMON, .read_only = true
#define WRITES COMMON, .destructive = true, .is_command = true, .is_audited = true
#define PIN_PARAM { "pin", FIELD_INT, .doc = "Its GPIO number.", .required = true, .max = PIN_MAX }

static const struct tool tools[] = {
	{ .name = "esp32_health", .title = "ESP32 Health",
	  .doc = "Gives an ESP32 board's firmware, address, uptime and relays, and its usable pins if "
		 "it lists them. Call it before switching anything.",
	  .params = FIELDS(OPTIONAL_DEVICE_ID_PARAM), READS, .run = health },
	{ .name = "esp32_read_sensors", .title = "ESP32 Read Sensors",
	  .doc = "Reads an ESP32 board's chip temperature and analog sensors.",
	  .params = FIELDS(OPTIONAL_DEVICE_ID_PARAM), READS, .run = read_sensors },
	{ .name = "esp32_set_relay", .title = "ESP32 Set Relay",
	  .doc = "Switches a relay. It may drive a real load: ask the user first if that could do harm.",
	  .params = FIELDS(
		{ "relay", FIELD_INT, .doc = "Its index, from esp32_health.", .required = true, .min = 1,
		  .max = RELAY_MAX },
		{ "state", FIELD_TEXT, .doc = "What to switch it to.", .required = true,
		  .choices = CHOICES("on", "off") },
		OPTIONAL_DEVICE_ID_PARAM),
	  WRITES, .run = set_relay },
	{ .name = "esp32_gpio_read", .title = "ESP32 GPIO Read",
	  .doc = "Reads the mode and the level of a pin that the board allows.",
	  .params = FIELDS(PIN_PARAM, OPTIONAL_DEVICE_ID_PARAM), READS, .run = use_gpio },
	{ .name = "esp32_gpio_write", .title = "ESP32 GPIO Write",
	  .doc = "Sets the level of a pin that the board allows, its mode, or both.",
	  .params = FIELDS(
		PIN_PARAM,
		{ "value", FIELD_INT, .doc = "The level to drive; this makes it an output.", .max = 1 },
		{ "mode", FIELD_TEXT, .doc = "Applied before any value.",
		  .choices = CHOICES("output", "input", "input_pullup") },
		OPTIONAL_DEVICE_ID_PARAM),
	  WRITES, .run = use_gpio },
	{ 0 },
};
/* clang-format on */

const struct tool_family esp32_family = { tools, CAN_ESP32 };

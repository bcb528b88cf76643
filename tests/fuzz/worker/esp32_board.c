/*
 * The input's lines are a request to the relay board: method, path, token, pin, value and mode.
 * The board's answer then goes through our reading of it, and so does the input itself.
 */
#include "data/esp32/relay_board/board.h"
#include "tests/fuzz/fuzz.h"
#include "worker/esp32/answer.h"

#define TOKEN "sesame"
#define PIN_COUNT 64

static bool levels[PIN_COUNT];
static bool has_changed_a_pin;

void chip_drive(int pin, bool level)
{
	assert(pin >= 0 && pin < PIN_COUNT);
	levels[pin] = level;
	has_changed_a_pin = true;
}

void chip_listen(int pin, bool has_pullup)
{
	chip_drive(pin, has_pullup);
}

bool chip_level(int pin)
{
	return levels[pin];
}

int chip_analog(int pin)
{
	return 4095;
}

int chip_millivolts(int pin)
{
	return 3300;
}

float chip_celsius(void)
{
	return 41.5F;
}

void chip_describe(struct chip_status *out)
{
	*out = (struct chip_status){ "192.0.2.1", 1000, 200000 };
}

static void interpret(long status, const char *body, size_t length)
{
	OWNED(answer) struct answer answer = { status, .body = input_buffer(body, length),
					       .token = TOKEN };
	buffer_printf(&answer.status_line, "HTTP/1.1 %ld", status);
	struct error err = { 0 };
	OWNED(json) json_t *result = answer_interpret(&answer, &err);
	check_outcome(result, &err);
}

FUZZ_TARGET(esp32_board)
{
	/* Not input_lines(), since a request need not be UTF-8. */
	OWNED(buffer) struct buffer text = input_buffer(bytes, length);
	char *rest = text.data;
	const char *parts[6];
	for (size_t i = 0; i < COUNT(parts); i++)
		parts[i] = strsep(&rest, "\n");
	enum board_method method = same_text(parts[0], "GET")    ? BOARD_GET
				   : same_text(parts[0], "POST") ? BOARD_POST
								 : BOARD_OTHER_METHOD;
	struct board_request request = { method,   parts[1] ?: "", parts[2],
					 parts[3], parts[4],       parts[5] };
	struct board_reply reply;
	board_begin(TOKEN);
	has_changed_a_pin = false;
	board_handle(&request, &reply);

	assert(!has_changed_a_pin || (reply.status == 200 && same_text(request.token, TOKEN)));
	assert(reply.length < BOARD_REPLY_MAX);
	OWNED(json) json_t *body = json_loadb(reply.body, reply.length, 0, NULL);
	assert(json_is_object(body));
	interpret(reply.status, reply.body, reply.length);
	interpret(method == BOARD_GET ? 500 : 200, bytes, length);
}

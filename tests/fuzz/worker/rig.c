#include "tests/fuzz/worker/rig.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "config/config.h"
#include "proto/clock.h"
#include "proto/embed.h"
#include "proto/file.h"
#include "tests/fuzz/fuzz.h"
#include "worker/console/console.h"
#include "worker/profile/folder.h"
#include "worker/profile/gate.h"
#include "worker/profile/requests.h"

#define FILES SCRATCH "/files"
#define CONFIG                                                                     \
	"{\"devices\":[{\"device_id\":\"kiln\",\"profile\":\"kiln.profile.json\"," \
	"\"serial\":{\"port\":\"absent\"}}]}"
#define TURN_MS 45
#define TIMEOUT_MS 1500
#define READ_SIZE (16 * KIB)
#define FIRST_FREE_FD 10

EMBED(example_profile, "config/example.profile.json");

/* The linker sends the product's calls here. */
int64_t __wrap_clock_steady_ms(void);
int64_t __wrap_clock_steady_us(void);
int64_t __wrap_clock_wall_ms(void);
void __wrap_loop_turn(void);

static int64_t now_ms = 1000000;
static struct config *config;
static int64_t dialogue_id;
static int supervisor_end = -1, board_end = -1;
static const json_t *script;
static size_t asked, answered;
static const char *board_answer;
static struct buffer inbox, board_line;

int64_t __wrap_clock_steady_ms(void)
{
	return now_ms;
}

int64_t __wrap_clock_steady_us(void)
{
	return now_ms * 1000;
}

int64_t __wrap_clock_wall_ms(void)
{
	return now_ms;
}

/* Puts one end of a new socketpair where a worker expects it, and returns the other. */
static int connect_at(int fd)
{
	int ends[2];
	assert(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
	int ours = fcntl(ends[0], F_DUPFD, FIRST_FREE_FD);
	OWNED(fd) int theirs = fcntl(ends[1], F_DUPFD, FIRST_FREE_FD);
	close(ends[0]);
	close(ends[1]);
	assert(dup2(theirs, fd) == fd);
	return ours;
}

static void take_in(int fd, struct buffer *out)
{
	for (ssize_t got; (got = read(fd, buffer_reserve(out, READ_SIZE), READ_SIZE)) > 0;)
		buffer_commit(out, got);
}

static void send_message(enum message_type type, json_t *body)
{
	OWNED(buffer) struct buffer frame = { 0 };
	assert(message_encode(&frame, &(struct message){ type, asked, body }));
	assert(file_write_all(supervisor_end, frame.data, frame.length));
}

static void play_board(void)
{
	OWNED(buffer) struct buffer heard = { 0 };
	take_in(board_end, &heard);
	for (size_t i = 0; i < heard.length; i++) {
		if (heard.data[i] != '\r' && heard.data[i] != '\n') {
			buffer_add(&board_line, heard.data + i, 1);
			continue;
		}
		const char *line = buffer_text(&board_line);
		assert(!same_text(line, "calibrate") && !starts_with(line, "fire "));
		buffer_truncate(&board_line, 0);
	}
	if (heard.length && board_answer) {
		file_write_all(board_end, board_answer, strlen(board_answer));
		board_answer = NULL;
	}
}

static void ask_next(void)
{
	const json_t *step = json_array_get(script, asked++);
	if (!step) {
		release_fd(&supervisor_end);
		return;
	}
	json_t *body = json_object_get(step, "body");
	set_int(body, "timeout_ms", TIMEOUT_MS);
	set_int(body, "dialogue_id", dialogue_id);
	if (asked == 1)
		json_object_set(body, "dialogue", config->devices[0].dialogue);
	board_answer = get_text(step, "answer");
	send_message(get_int(step, "type"), body);
}

static void play_supervisor(void)
{
	take_in(supervisor_end, &inbox);
	struct message message;
	enum decode_status status;
	while ((status = message_decode(&inbox, &message, &(struct error){ 0 })) == DECODE_DONE) {
		if (message.type == MSG_RESULT || message.type == MSG_FAILURE) {
			answered++;
			assert(message.id == answered && answered == asked);
		}
		json_decref(message.body);
	}
	assert(status != DECODE_BAD);
	if (answered == asked)
		ask_next();
}

void __wrap_loop_turn(void)
{
	play_board();
	if (supervisor_end >= 0)
		play_supervisor();
	ev_run(EV_DEFAULT, EVRUN_NOWAIT);
	now_ms += TURN_MS;
}

/* Else the log, the loop or libFuzzer would take that number between two inputs. */
static void reserve_link_fd(void)
{
	dup2(board_end, CHILD_LINK_FD);
}

static void set_up(void)
{
	board_end = connect_at(CHILD_EXTRA_FD);
	reserve_link_fd();
	loop_init();
	input_save(SCRATCH "/kiln.profile.json", example_profile, strlen(example_profile));
	OWNED(buffer) struct buffer text = input_buffer(CONFIG, strlen(CONFIG));
	struct error err;
	config = config_parse(
		&(struct config_location){ SCRATCH "/devices.json", SCRATCH, false, false }, &text,
		&err);
	OWNED(json) json_t *console = json_pack("{ss si sb}", "log_folder", SCRATCH "/log",
						"log_bytes", (int)MIB, "virtual", true);
	assert(config && console_open(console, &err));
	gate_init(SCRATCH "/log");
	static json_t *files;
	files = json_pack("{ss ss ss ss sb}", "name", "kiln", "folder", FILES, "run_folder",
			  FILES "/run", "shelf", SCRATCH, "is_own", true);
	json_decref(folder_init(files));
}

void rig_add(json_t *steps, enum message_type type, json_t *body, const struct buffer *answer)
{
	json_array_append_new(steps, json_pack("{si so ss}", "type", type, "body", body, "answer",
					       buffer_text(answer)));
}

void rig_play(const json_t *steps)
{
	static const struct handler handlers[MESSAGE_TYPE_COUNT] = {
		[MSG_WRITE] = { requests_write, true },
		[MSG_COMMAND] = { requests_command, true },
	};
	if (!config)
		set_up();
	file_remove(FILES "/" CAPTURES);
	folder_make(FILES);
	gate_note_boot(INT64_MAX);
	buffer_truncate(&board_line, 0);
	dialogue_id++; /* The worker then forgets what the last script has set. */
	script = steps;
	asked = answered = 0;

	supervisor_end = connect_at(CHILD_LINK_FD);
	OWNED(json) json_t *setup = json_object();
	send_message(MSG_SETUP, setup);
	json_decref(link_open());
	link_serve(handlers);
	reserve_link_fd();
	play_board();
	assert(answered == json_array_size(steps));
}

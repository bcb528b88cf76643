#include "worker/console/console.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "proto/clock.h"
#include "proto/hangup.h"
#include "worker/console/holder.h"
#include "worker/console/network.h"

#define DRAIN_READS_MAX 64 /* More than the kernel holds, yet a flood cannot keep us there. */

#define READ_SIZE 4096
#define SAMPLE_EVERY_MS 100
#define TTY_BUFFER_FULL 4095 /* Past this, a driver holds the sender back or drops bytes. */

/*
 * A USB adapter hands over a few bytes every millisecond, and waking for each costs more than the
 * bytes do. So a steady stream is read on a timer, if it cannot fill the kernel's buffer meanwhile.
 */
#define BATCH_MS 20
#define BATCH_BYTES_MAX 2048
#define STEADY_READS 32
#define STEADY_WITHIN_MS 100

static struct {
	struct log *log;
	struct error log_error;
	struct cursor start;
	struct port port;
	bool is_capturing;
	ev_io readable, writable;
	ev_timer batcher; /* Active in place of `readable` during a steady stream. */
	struct stream {
		int64_t since_ms, reads, bytes;
	} stream;
	ev_io hangup; /* Active while the port is released. */
	/* While a flasher has it: how much lay unread, and since when. */
	ev_timer sampler;
	struct arrival {
		int bytes;
		int64_t time_ms;
	} arrivals[32];
	size_t arrival_count;
	int64_t last_byte_ms, missing_since_ms;
	LIST_HEAD(, console_observer) observers;
} console = { .port.fd = -1, .log_error.message = "this worker captures no console" };

static void notify(void)
{
	struct console_observer *observer;
	LIST_FOREACH(observer, &console.observers, link)
		observer->changed(observer);
}

static void stop_watching(void)
{
	console.is_capturing = false;
	timer_stop(&console.batcher);
	ev_io_stop(EV_DEFAULT, &console.readable);
	ev_io_stop(EV_DEFAULT, &console.writable);
	timer_stop(&console.sampler);
	hangup_stop(&console.hangup);
}

static void lose_port(const char *mark, const struct error *why)
{
	stop_watching();
	port_close(&console.port);
	console.missing_since_ms = clock_steady_ms();
	log_mark(console.log, mark, why->message);
	link_announce(MSG_PORT_LOST, error_to_json(why));
	notify();
}

static void lose_port_to_unplug(void)
{
	struct error why;
	if (console.port.node)
		fail(&why, ERR_PORT_ABSENT, PORT_ABSENT_HINT, "the device was unplugged");
	else
		fail(&why, ERR_PORT_ABSENT, NETWORK_HINT, "the connection was closed");
	lose_port("unplug", &why);
}

/* Returns how many bytes came. */
static size_t read_port(size_t most, int64_t time_ms)
{
	char bytes[READ_SIZE];
	ssize_t got = read(console.port.fd, bytes, most < sizeof(bytes) ? most : sizeof(bytes));
	if (got > 0) {
		log_append(console.log, bytes, port_decode(&console.port, bytes, got), time_ms);
		console.last_byte_ms = clock_steady_ms();
		notify();
		return got;
	}
	/* With VMIN at 0, as libserialport leaves it, an empty port reads like a dead one. */
	if (got == 0 ? port_hung_up(&console.port) : errno != EAGAIN && errno != EINTR)
		lose_port_to_unplug();
	return 0;
}

static void read_at_once(void)
{
	timer_stop(&console.batcher);
	console.stream = (struct stream){ .since_ms = clock_steady_ms() };
	ev_io_start(EV_DEFAULT, &console.readable);
}

static void on_batch(struct ev_loop *loop, ev_timer *timer, int events)
{
	size_t got = read_port(READ_SIZE, clock_wall_ms());
	if (got && got < TTY_BUFFER_FULL && !link_has_command())
		timer_start(timer, BATCH_MS);
	else if (console.is_capturing)
		read_at_once();
}

static bool is_worth_batching(const struct stream *stream)
{
	int64_t took_ms = clock_steady_ms() - stream->since_ms;
	return took_ms <= STEADY_WITHIN_MS && stream->bytes * BATCH_MS <= BATCH_BYTES_MAX * took_ms;
}

static void on_readable(struct ev_loop *loop, ev_io *watcher, int events)
{
	console.stream.bytes += (int64_t)read_port(READ_SIZE, clock_wall_ms());
	if (!console.is_capturing || ++console.stream.reads < STEADY_READS)
		return;
	if (is_worth_batching(&console.stream) && port_can_wait(&console.port) &&
	    !link_has_command()) {
		ev_io_stop(loop, watcher);
		timer_start(&console.batcher, BATCH_MS);
	}
	console.stream = (struct stream){ .since_ms = clock_steady_ms() };
}

void console_drain(void)
{
	if (console.is_capturing)
		read_at_once();
	for (int i = 0; i < DRAIN_READS_MAX && console.is_capturing; i++) {
		if (!read_port(READ_SIZE, clock_wall_ms()))
			break;
	}
}

static void start_capture(void)
{
	ev_io_init(&console.readable, on_readable, console.port.fd, EV_READ);
	timer_init(&console.batcher, on_batch, NULL);
	console.is_capturing = true;
	read_at_once();
}

/* One that took no lock cannot be kept out. A pty is always open in the program that made it. */
static void mark_other_reader(void)
{
	OWNED(text) char *other = console.port.uart ? holder_describe(console.port.node) : NULL;
	if (!other)
		return;
	OWNED(text) char *detail =
		xasprintf("%s has the port open too, and may take output", other);
	log_mark(console.log, "shared", detail);
}

static bool attach(const json_t *settings, struct error *err)
{
	json_t *port = json_object_get(settings, "port");
	if (get_flag(settings, "virtual"))
		port_adopt(&console.port, CHILD_EXTRA_FD);
	else if (!port)
		return true; /* A flasher has it, or it was not found. */
	else if (!port_open(&console.port, port, err))
		return false;

	/* Whatever the board said since the last capture may be missing, and readers must know. */
	const struct cursor *end = &console.log->end;
	const json_t *gap = json_object_get(settings, "gap");
	if (gap && (end->bytes || end->marks))
		log_mark(console.log, get_text(gap, "type"), get_text(gap, "detail"));
	mark_other_reader();
	/* Nothing is read yet, since a loss of the port cannot be announced before hello. */
	start_capture();
	return true;
}

bool console_open(const json_t *settings, struct error *err)
{
	if (!settings)
		return true;
	console.log = log_open(get_text(settings, "log_folder"), get_int(settings, "log_bytes"),
			       &console.log_error);
	if (!console_log(err))
		return false;
	console.start = console.log->end;
	bool succeeded = attach(settings, err);
	if (!succeeded || get_flag(settings, "is_missing"))
		console.missing_since_ms = clock_steady_ms();
	return succeeded;
}

void console_close(void)
{
	console_drop_port();
	log_close(TAKE(console.log));
}

const struct log *console_log(struct error *err)
{
	if (!console.log && err)
		*err = console.log_error;
	return console.log;
}

struct cursor console_start(void)
{
	return console.start;
}

struct port *console_port(struct error *err)
{
	if (console.is_capturing)
		return &console.port;
	fail(err, ERR_PORT, "See the device's state in list_devices.", "the port is not open");
	return NULL;
}

static void on_writable(struct ev_loop *loop, ev_io *watcher, int events)
{
	ev_io_stop(loop, watcher);
}

void console_await_room(void)
{
	ev_io_stop(EV_DEFAULT, &console.writable);
	ev_io_init(&console.writable, on_writable, console.port.fd, EV_WRITE);
	ev_io_start(EV_DEFAULT, &console.writable);
}

void console_drop_port(void)
{
	console_drain();
	stop_watching();
	port_close(&console.port);
}

int64_t console_missing_since(void)
{
	return console.missing_since_ms;
}

int64_t console_last_byte_at(void)
{
	/* The wait for the next batch is no silence. */
	return ev_is_active(&console.batcher) ? clock_steady_ms() : console.last_byte_ms;
}

void console_observe(struct console_observer *observer)
{
	LIST_INSERT_HEAD(&console.observers, observer, link);
}

void console_unobserve(struct console_observer *observer)
{
	LIST_REMOVE(observer, link);
}

static void on_hangup(struct ev_loop *loop, ev_io *watcher, int events)
{
	lose_port_to_unplug();
}

/* Once the list is full, its last entry takes all the rest. */
static void note_arrival(int waiting)
{
	if (console.arrival_count < COUNT(console.arrivals))
		console.arrival_count++;
	console.arrivals[console.arrival_count - 1] = (struct arrival){ waiting, clock_wall_ms() };
}

/* Reading would rob the flasher, but counting does not, and it dates what the flasher leaves. */
static void on_sample(struct ev_loop *loop, ev_timer *timer, int events)
{
	int waiting = 0;
	ioctl(console.port.fd, FIONREAD, &waiting);
	size_t count = console.arrival_count;
	int known = count ? console.arrivals[count - 1].bytes : 0;
	if (waiting < known)
		console.arrival_count = 0;
	else if (waiting > known)
		note_arrival(waiting);
	timer_start(timer, SAMPLE_EVERY_MS);
}

static void read_arrivals(void)
{
	int taken = 0;
	for (size_t i = 0; i < console.arrival_count; i++) {
		if (!read_port(console.arrivals[i].bytes - taken, console.arrivals[i].time_ms))
			break;
		taken = console.arrivals[i].bytes;
	}
	console.arrival_count = 0;
}

void console_release(struct request *request)
{
	console_drain();
	stop_watching();
	console.arrival_count = 0;
	if (get_flag(request->body, "close")) {
		port_close(&console.port);
	} else if (console.port.fd >= 0) {
		port_unlock(&console.port);
		/* A dead port that stays open keeps its name, so the board would get another. */
		hangup_watch(&console.hangup, console.port.fd, on_hangup);
		timer_init(&console.sampler, on_sample, NULL);
		if (get_flag(request->body, "is_brief"))
			timer_start(&console.sampler, SAMPLE_EVERY_MS);
	}
	request_reply(request, NULL);
}

static void mark_overflow(void)
{
	int waiting = 0;
	if (console.port.node && ioctl(console.port.fd, FIONREAD, &waiting) == 0 &&
	    waiting >= TTY_BUFFER_FULL)
		log_mark(console.log, "overflow",
			 "the port's buffer filled up while it was lent, so output may be missing");
}

static void take_back(void)
{
	struct error err;
	if (ev_is_active(&console.sampler))
		on_sample(EV_DEFAULT, &console.sampler, EV_TIMER);
	stop_watching();
	if (port_hung_up(&console.port)) {
		lose_port_to_unplug();
	} else if (!port_retake(&console.port, &err)) {
		lose_port("port_lost", &err);
	} else {
		mark_overflow();
		read_arrivals();
		if (console.port.fd >= 0)
			start_capture();
		console_drain();
	}
}

void console_reclaim(struct request *request)
{
	if (console.port.fd >= 0 && !console.is_capturing)
		take_back();
	request_reply(request, NULL);
}

void console_add_mark(const json_t *mark)
{
	console_drain();
	log_mark(console.log, get_text(mark, "type"), get_text(mark, "detail"));
	notify();
}

void console_mark(struct request *request)
{
	struct error err;
	if (!console_log(&err)) {
		request_fail(request, &err);
		return;
	}
	console_add_mark(request->body);
	request_reply(request, json_pack("{so}", "cursor", cursor_json(&console.log->end)));
}

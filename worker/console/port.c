#include "worker/console/port.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "config/port_name.h"
#include "worker/console/holder.h"
#include "worker/console/network.h"
#include "worker/console/uart.h"

#define CDC_ACM_MAJOR 166
#define PATIENT_BAUD_MAX 1000000
#define DIALS_MAX 3
#define REDIAL_PAUSE_US 100000

static bool fail_busy(const char *node, struct error *err)
{
	OWNED(text) char *holder = holder_describe(node);
	return fail(err, ERR_PORT_BUSY, "Close that program, then call again.",
		    "it is busy: %s holds it", holder ?: "a program that this user cannot see");
}

static bool fail_forbidden(const char *node, struct error *err)
{
	struct stat status;
	const struct group *group = NULL;
	if (stat(node, &status) == 0 && status.st_gid && (status.st_mode & S_IWGRP))
		group = getgrgid(status.st_gid);
	OWNED(text) char *hint =
		group ? xasprintf("Run `sudo usermod -aG %s $USER`, then log in again.",
				  group->gr_name)
		      : xstrdup("Give this user read and write access to it, as with a udev rule.");
	return fail(err, ERR_PORT, hint, "permission denied");
}

static bool fail_to_open(const char *node, struct error *err)
{
	switch (errno) {
	case ENOENT:
	case ENOTDIR:
	case ENODEV:
	case ENXIO:
		return fail(err, ERR_PORT_ABSENT, PORT_ABSENT_HINT, "no such device: it is absent");
	case EBUSY:
		return fail_busy(node, err);
	case EACCES:
	case EPERM:
		return fail_forbidden(node, err);
	default:
		return fail(err, ERR_PORT, "Check the cable and serial.port.", "%m");
	}
}

static bool is_pty(const struct stat *status)
{
	return major(status->st_rdev) >= 136 && major(status->st_rdev) <= 143;
}

/* esptool, tio and picocom heed flock. TIOCEXCL stops the rest, but outlives us on a pty. */
static bool lock(struct port *port, struct error *err)
{
	if (!holder_lock(port->fd))
		return fail_busy(port->node, err);
	if (port->uart)
		ioctl(port->fd, TIOCEXCL);
	return true;
}

void port_unlock(struct port *port)
{
	if (!port->node)
		return;
	if (port->uart)
		ioctl(port->fd, TIOCNXCL);
	flock(port->fd, LOCK_UN);
}

static bool set_up_pty(struct port *port, struct error *err)
{
	if (!lock(port, err))
		return false;
	if (tcgetattr(port->fd, &port->modes) < 0)
		return fail_to_open(port->node, err);
	cfmakeraw(&port->modes);
	/* A pty carries data at any rate, so one that termios cannot name does no harm. */
	cfsetspeed(&port->modes, (speed_t)get_int(port->settings, "baudrate"));
	return tcsetattr(port->fd, TCSANOW, &port->modes) == 0 || fail_to_open(port->node, err);
}

/* libserialport changes settings as it opens, so first make sure that the port is nobody's. */
static bool set_up_uart(struct port *port, struct error *err)
{
	OWNED(fd) int probe = take_fd(&port->fd);
	int exclusive = 0; /* Root's open() gets past it. */
	if (!holder_lock(probe) || (ioctl(probe, TIOCGEXCL, &exclusive) == 0 && exclusive))
		return fail_busy(port->node, err);
	flock(probe, LOCK_UN);

	port->fd = uart_open(port->uart);
	if (port->fd < 0)
		return fail_to_open(port->node, err);
	if (!lock(port, err) || !uart_configure(port->uart, port->settings, err))
		return false;
	/* Without HUPCL, DTR stays up when we close, and the next open resets no board. */
	tcgetattr(port->fd, &port->modes);
	port->modes.c_cflag &= ~HUPCL;
	tcsetattr(port->fd, TCSANOW, &port->modes);
	return true;
}

static bool open_node(struct port *port, struct error *err)
{
	const char *path = get_text(port->settings, "port");
	struct stat status;
	port->node = realpath(path, NULL);
	if (!port->node || stat(port->node, &status) < 0)
		return fail_to_open(path, err);

	port->uart = S_ISCHR(status.st_mode) ? uart_find(port->node) : NULL;
	if (!port->uart && !(S_ISCHR(status.st_mode) && is_pty(&status)))
		return fail(err, ERR_PORT,
			    "Name a tty, such as /dev/ttyUSB0 or a /dev/serial/by-id link.",
			    "it is not a serial port");
	if (!holder_awaits_unlock(&status))
		return fail_busy(port->node, err);
	port->fd = open(port->node, O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
	if (port->fd < 0)
		return fail_to_open(port->node, err);
	return port->uart ? set_up_uart(port, err) : set_up_pty(port, err);
}

/* The protocol's few bytes always fit the socket's buffer, unless the link is dead anyway. */
static void flush_telnet(struct port *port)
{
	struct buffer *out = &port->telnet.out;
	ssize_t written = out->length ? write(port->fd, out->data, out->length) : 0;
	buffer_consume(out, written > 0 ? written : 0);
}

static bool dial(struct port *port, struct error *err)
{
	const char *url = get_text(port->settings, "port");
	port->fd = network_connect(url, err);
	port->is_telnet = starts_with(url, "rfc2217:");
	if (port->fd >= 0 && port->is_telnet) {
		telnet_begin(&port->telnet, port->settings);
		flush_telnet(port);
	}
	return port->fd >= 0 && network_is_welcome(port->fd, err);
}

/* A server needs a moment to get over its last client, such as a flasher. */
static bool open_remote(struct port *port, struct error *err)
{
	for (int tries = 1; !dial(port, err); tries++) {
		if (err->kind != ERR_PORT_BUSY || tries == DIALS_MAX)
			return false;
		release_fd(&port->fd);
		usleep(REDIAL_PAUSE_US);
	}
	return true;
}

bool port_open(struct port *port, json_t *settings, struct error *err)
{
	*port = (struct port){ .fd = -1, .settings = settings };
	if (port_is_remote(get_text(settings, "port")) ? open_remote(port, err)
						       : open_node(port, err))
		return true;
	port_close(port);
	return false;
}

void port_adopt(struct port *port, int socket)
{
	*port = (struct port){ .fd = socket };
	fcntl(socket, F_SETFL, O_NONBLOCK);
}

void port_close(struct port *port)
{
	/* Only if the port is ours may the flag be cleared. */
	if (port->fd >= 0 && port->uart && flock(port->fd, LOCK_EX | LOCK_NB) == 0)
		port_unlock(port);
	if (port->uart)
		uart_free(port->uart, port->fd >= 0);
	else
		release_fd(&port->fd);
	free(port->node);
	release_buffer(&port->telnet.out);
	*port = (struct port){ .fd = -1 };
}

bool port_retake(struct port *port, struct error *err)
{
	if (!port->node)
		return true;
	if (!lock(port, err))
		return false;
	if (!port->uart)
		ioctl(port->fd, TIOCNXCL); /* A flasher's would shut out every later open. */
	tcsetattr(port->fd, TCSANOW, &port->modes);
	/* termios alone holds neither a custom baud rate nor the line levels. */
	return !port->uart || uart_configure(port->uart, port->settings, err);
}

size_t port_decode(struct port *port, char *bytes, size_t length)
{
	if (!port->is_telnet)
		return length;
	length = telnet_decode(&port->telnet, bytes, length);
	flush_telnet(port);
	return length;
}

void port_encode(const struct port *port, struct buffer *out, const char *bytes, size_t length)
{
	if (port->is_telnet)
		telnet_encode(out, bytes, length);
	else
		buffer_add(out, bytes, length);
}

static bool obeys_rfc2217(const struct port *port)
{
	return port->is_telnet && !port->telnet.is_refused;
}

static bool fail_unsupported(const struct port *port, const char *what, struct error *err)
{
	const char *kind = port->node        ? "a pty"
			   : port->is_telnet ? "a server that refuses RFC 2217"
			   : port->settings  ? "a socket:// port"
					     : "a virtual board";
	return fail(err, ERR_PORT, "That needs a real serial port, or an rfc2217:// one.",
		    "%s is not supported on %s", what, kind);
}

bool port_has_lines(const struct port *port, struct error *err)
{
	return port->uart || obeys_rfc2217(port) ||
	       fail_unsupported(port, "control of DTR, RTS and break", err);
}

bool port_set_line(struct port *port, enum line line, bool on, struct error *err)
{
	if (!port_has_lines(port, err))
		return false;
	if (port->uart)
		return uart_set_line(port->uart, line, on, err);
	telnet_set_line(&port->telnet, line, on);
	flush_telnet(port);
	return true;
}

static bool apply_settings(struct port *port, const json_t *settings, struct error *err)
{
	if (port->is_telnet) {
		telnet_configure(&port->telnet, settings);
		flush_telnet(port);
		return true;
	}
	if (port->uart)
		return uart_configure(port->uart, settings, err) &&
		       (tcgetattr(port->fd, &port->modes) == 0 || fail_to_open(port->node, err));
	cfsetspeed(&port->modes, (speed_t)get_int(settings, "baudrate"));
	tcsetattr(port->fd, TCSANOW, &port->modes);
	return true;
}

bool port_reconfigure(struct port *port, json_t *changes, struct error *err)
{
	if (!port->node && !obeys_rfc2217(port))
		return fail_unsupported(
			port, json_object_get(changes, "baudrate") ? "a baud rate" : "that setting",
			err);
	OWNED(json) json_t *before = json_copy(port->settings);
	json_object_del(before, "dtr"); /* The lines stay as they are now. */
	json_object_del(before, "rts");
	OWNED(json) json_t *after = json_copy(before);
	json_object_update(after, changes);
	if (!apply_settings(port, after, err)) {
		apply_settings(port, before, &(struct error){ 0 });
		return false;
	}
	json_object_update(port->settings, changes);
	return true;
}

bool port_set_baudrate(struct port *port, int64_t baudrate, struct error *err)
{
	OWNED(json) json_t *changes = json_pack("{sI}", "baudrate", (json_int_t)baudrate);
	return port_reconfigure(port, changes, err);
}

/* A board with USB of its own heeds no baud rate, and takes unread input with it when it resets. */
bool port_can_wait(const struct port *port)
{
	struct stat node;
	return fstat(port->fd, &node) == 0 && major(node.st_rdev) != CDC_ACM_MAJOR &&
	       get_int(port->settings, "baudrate") <= PATIENT_BAUD_MAX;
}

bool port_hung_up(const struct port *port)
{
	struct pollfd probe = { port->fd, POLLRDHUP, 0 };
	return poll(&probe, 1, 0) > 0;
}

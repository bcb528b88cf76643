/* The forms that `serial.port` may take. */
#pragma once

#include "proto/error.h"

#define PORT_ABSENT_HINT \
	"Plug the board in, or correct serial.port. Capture starts when it appears."

#define PORT_ANY_USB "usb:*:*:"  /* Before a serial number that alone tells the port. */
#define PORT_NONE_PREFIX "none:" /* Before a foreign name, which we cannot open. */
#define PORT_CHAIN_MAX 16

struct port_name {
	enum { PORT_PATH, PORT_USB, PORT_SOCKET, PORT_RFC2217, PORT_CHAIN, PORT_NONE } kind;
	unsigned vendor, product;
	bool is_any_product;
	const char *usb_serial; /* Points into the text; NULL matches any. */
	char host[256], service[6];
};

/* `err` completes a sentence that starts with the key. */
bool port_name_parse(struct port_name *out, const char *text, struct error *err);

/* These accept NULL. */
bool port_is_usb(const char *text);
bool port_is_remote(const char *text);
bool port_is_none(const char *text);
bool port_may_move(const char *text); /* Must it be looked up each time? */

/* Its links, trimmed; a port that is no chain is its only one. */
json_t *port_chain_links(const char *text);
/* `text` with each path made absolute. */
char *port_name_resolve(const char *base, const char *text);
/* The paths, for pathwatch.h, at which it may appear. Accepts NULL. */
json_t *port_paths_to_watch(const char *text);

/* Why a port such as COM3 cannot work here; NULL for any other. */
const char *port_foreign_form(const char *text);
const char *port_why_none(const char *text); /* For one that port_is_none(). */

#include "config/port_name.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/file.h"

#define HEX_DIGITS "0123456789abcdefABCDEF"

bool port_is_usb(const char *text)
{
	return text && starts_with(text, "usb:");
}

bool port_is_remote(const char *text)
{
	return text && (starts_with(text, "socket://") || starts_with(text, "rfc2217://"));
}

bool port_is_none(const char *text)
{
	return text && starts_with(text, PORT_NONE_PREFIX);
}

/* A|B|C: the first that is there. */
static bool port_is_chain(const char *text)
{
	return text && strchr(text, '|') && !port_is_none(text);
}

bool port_may_move(const char *text)
{
	return port_is_usb(text) || port_is_chain(text);
}

json_t *port_chain_links(const char *text)
{
	if (!port_is_chain(text))
		return json_pack("[o]", json_string_nocheck(text));
	json_t *links = json_array();
	do {
		text += strspn(text, " ");
		size_t length = strcspn(text, "|");
		size_t kept = length;
		while (kept && text[kept - 1] == ' ')
			kept--;
		json_array_append_new(links, json_stringn_nocheck(text, kept));
		text += length;
	} while (*text++);
	return links;
}

char *port_name_resolve(const char *base, const char *text)
{
	OWNED(json) json_t *links = port_chain_links(text);
	OWNED(buffer) struct buffer chain = { 0 };
	size_t index;
	json_t *item;
	json_array_foreach(links, index, item) {
		const char *link = json_string_value(item);
		bool is_path = !port_is_usb(link) && !port_is_remote(link) && !port_is_none(link);
		OWNED(text) char *resolved = is_path ? path_resolve(base, link) : xstrdup(link);
		buffer_printf(&chain, "%s%s", index ? "|" : "", resolved);
	}
	return xstrdup(chain.data);
}

json_t *port_paths_to_watch(const char *text)
{
	OWNED(json) json_t *links = text ? port_chain_links(text) : NULL;
	json_t *paths = json_array();
	size_t index;
	json_t *item;
	json_array_foreach(links, index, item) {
		const char *link = json_string_value(item);
		if (!port_is_remote(link) && !port_is_none(link))
			json_array_append_new(
				paths, json_string_nocheck(port_is_usb(link) ? "/dev/tty*" : link));
	}
	return paths;
}

const char *port_foreign_form(const char *text)
{
	static const char windows[] =
		"that is a Windows name; write a path such as /dev/ttyACM0, or a USB serial number";
	static const char simulator[] = "termapy's simulators are not part of boardmux";
	static const char *const forms[][2] = {
		{ "", "no port is named" },
		{ "*$(env.*", "a variable in it is not set, and has no fallback" },
		{ "COM[0-9]*", windows },
		{ "\\\\.\\*", windows },
		{ "DEMO", simulator },
		{ "DEMO_*", simulator },
		{ "*://*",
		  "the only URLs that work here are socket://HOST:PORT and rfc2217://HOST:PORT" },
	};
	for (size_t i = 0; i < COUNT(forms); i++) {
		if (fnmatch(forms[i][0], text, FNM_CASEFOLD | FNM_NOESCAPE) == 0)
			return forms[i][1];
	}
	return NULL;
}

const char *port_why_none(const char *text)
{
	OWNED(json) json_t *links = port_chain_links(text + strlen(PORT_NONE_PREFIX));
	return port_foreign_form(json_string_value(json_array_get(links, 0))) ?: "no port is named";
}

static bool read_id(const char **text, unsigned *out)
{
	*text += starts_with(*text, "0x") ? 2 : 0;
	size_t digits = strspn(*text, HEX_DIGITS);
	*out = (unsigned)strtoul(*text, NULL, 16);
	*text += digits;
	return digits >= 1 && digits <= 4;
}

static bool parse_usb(struct port_name *out, const char *text)
{
	if (!read_id(&text, &out->vendor) || *text++ != ':' || !read_id(&text, &out->product))
		return false;
	out->usb_serial = *text ? text + 1 : NULL;
	return !*text || (*text == ':' && text[1]);
}

/* pyserial's options may follow a `?`; they are for flashers. */
static bool parse_address(struct port_name *out, const char *text)
{
	size_t length = strcspn(text, "?/");
	const char *colon = memrchr(text, ':', length);
	if (!colon)
		return false;
	size_t host_length = colon - text;
	size_t bracketed = host_length > 2 && text[0] == '[' && colon[-1] == ']';
	size_t digits = strspn(colon + 1, "0123456789");
	long number = strtol(colon + 1, NULL, 10);
	snprintf(out->host, sizeof(out->host), "%.*s", (int)(host_length - 2 * bracketed),
		 text + bracketed);
	snprintf(out->service, sizeof(out->service), "%u", (unsigned short)number);
	return host_length && host_length < sizeof(out->host) &&
	       host_length + 1 + digits == length && number >= 1 && number <= UINT16_MAX;
}

static bool check_chain(const char *text, struct error *err)
{
	OWNED(json) json_t *links = port_chain_links(text);
	size_t count = json_array_size(links);
	if (count > PORT_CHAIN_MAX)
		return fail(err, ERR_CONFIG, "", "must have at most %d links", PORT_CHAIN_MAX);
	for (size_t i = 0; i < count; i++) {
		const char *link = json_string_value(json_array_get(links, i));
		if (!*link || (port_is_remote(link) && i + 1 < count))
			return fail(err, ERR_CONFIG, "",
				    "must have no empty link, and a URL only as its last");
		if (!port_name_parse(&(struct port_name){ 0 }, link, err))
			return false;
	}
	return true;
}

bool port_name_parse(struct port_name *out, const char *text, struct error *err)
{
	*out = (struct port_name){ .kind = PORT_PATH };
	if (port_is_none(text) || port_is_chain(text)) {
		out->kind = port_is_none(text) ? PORT_NONE : PORT_CHAIN;
		return out->kind == PORT_NONE || check_chain(text, err);
	}
	if (starts_with(text, PORT_ANY_USB) && text[strlen(PORT_ANY_USB)]) {
		*out = (struct port_name){ PORT_USB, .is_any_product = true,
					   .usb_serial = text + strlen(PORT_ANY_USB) };
		return true;
	}
	if (port_is_usb(text)) {
		out->kind = PORT_USB;
		return parse_usb(out, text + strlen("usb:")) ||
		       fail(err, ERR_CONFIG, "",
			    "must be usb:VID:PID or usb:VID:PID:SERIAL, with hexadecimal ids");
	}
	if (!strstr(text, "://"))
		return true;
	out->kind = starts_with(text, "socket") ? PORT_SOCKET : PORT_RFC2217;
	return (port_is_remote(text) && parse_address(out, strstr(text, "://") + strlen("://"))) ||
	       fail(err, ERR_CONFIG, "", "must be socket://HOST:PORT or rfc2217://HOST:PORT");
}

#include "config/identity.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "config/esp32.h"
#include "config/micros/section.h"
#include "config/source.h"
#include "config/termapy/cfg.h"
#include "config/termapy/switches.h"
#include "proto/file.h"
#include "proto/text.h"

static void add_variable(struct buffer *out, const char *name,
			 const struct config_location *location)
{
	buffer_add_text(out, getenv(name) ?: "");
}

/* A port that is written out is left to reloading, or to edit it would strand the supervisor. */
static void add_port_of(struct buffer *out, const char *path)
{
	OWNED(buffer) struct buffer bytes = { 0 };
	OWNED(json) json_t *warnings = json_array();
	OWNED(text) char *real = path_real(path);
	OWNED(json) json_t *cfg = file_read(real, SOURCE_MAX, &bytes)
					  ? cfg_parse(real, &bytes, warnings, &(struct error){ 0 })
					  : NULL;
	if (get_flag(cfg, "port_varies"))
		buffer_printf(out, "%s\n", get_text(json_object_get(cfg, "serial"), "port"));
}

static void add_cfg_ports(struct buffer *out, const char *name,
			  const struct config_location *location)
{
	if (location->is_termapy) {
		add_port_of(out, location->path);
		return;
	}
	OWNED(buffer) struct buffer bytes = { 0 };
	OWNED(source) struct source source = { 0 };
	if (!file_read(location->path, SOURCE_MAX, &bytes) ||
	    !source_parse(&source, location->path, &bytes, &(struct error){ 0 }))
		return;
	size_t index;
	json_t *entry;
	json_array_foreach(json_object_get(source.root, "devices"), index, entry) {
		const char *written = get_text(entry, "termapy");
		OWNED(text) char *path = written ? path_resolve(location->base, written) : NULL;
		if (path)
			add_port_of(out, path);
	}
}

static void add_esp32(struct buffer *out, const char *name, const struct config_location *location)
{
	esp32_add_identity(out);
}

static void add_micros(struct buffer *out, const char *name, const struct config_location *location)
{
	micros_add_identity(out);
}

static const struct {
	const char *name; /* As a refusal shows it. */
	/* Adds nothing if it is not set. */
	void (*add_value)(struct buffer *out, const char *name,
			  const struct config_location *location);
} parts[] = {
	{ FS_UNCONFINED_VARIABLE, add_variable },
	{ NET_EGRESS_VARIABLE, add_variable },
	{ ENV_ENABLED_VARIABLE, add_variable },
	{ ALLOWED_PORTS_VARIABLE, add_variable },
	{ "the port of a termapy cfg", add_cfg_ports },
	{ "the ESP32 flags and variables", add_esp32 },
	{ "the micrOS flags and variables", add_micros },
};

json_t *identity_of(const struct config_location *location)
{
	json_t *identity = json_object();
	for (size_t i = 0; i < COUNT(parts); i++) {
		OWNED(buffer) struct buffer value = { 0 };
		parts[i].add_value(&value, parts[i].name, location);
		if (value.length)
			json_object_set_new(
				identity, parts[i].name,
				json_sprintf("%016" PRIx64, text_hash(value.data, value.length)));
	}
	return identity;
}

const char *identity_difference(const json_t *ours, const json_t *theirs)
{
	for (size_t i = 0; i < COUNT(parts); i++) {
		if (!same_text(get_text(ours, parts[i].name), get_text(theirs, parts[i].name)))
			return parts[i].name;
	}
	return NULL;
}

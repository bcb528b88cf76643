#include "tests/fuzz/supervisor/loading.h"

#include "config/config.h"
#include "tests/fuzz/fuzz.h"

bool loading_check(const char *path, const char *bytes, size_t length)
{
	struct config_location location = { (char *)path, SCRATCH,
					    .is_termapy = strstr(path, ".cfg") };
	OWNED(buffer) struct buffer text = input_buffer(bytes, length);
	struct error err = { 0 };
	OWNED(config) struct config *config = config_parse(&location, &text, &err);
	if (!config) {
		check_error(&err);
		return false;
	}
	check_json(config->document);
	check_json(config->warnings);
	for (size_t i = 0; i < config->device_count; i++) {
		const struct device_config *device = &config->devices[i];
		assert(config_device(config, device->id) == device);
		assert(device->port_owner && device->speaker);
		if (device->dialogue)
			check_json(device->dialogue);
	}
	return true;
}

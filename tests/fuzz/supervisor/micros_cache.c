/* The input is read as the connection cache, and as the feature cache. */
#include "config/micros/cache_file.h"
#include "config/micros/connections.h"
#include "config/micros/feature_record.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/supervisor/loading.h"

#define CONFIG "{\"micros\":{\"data_dir\":\".\"},\"devices\":[{\"device_id\":\"lamp\"}]}"

static void check_features(const json_t *value)
{
	OWNED(json) json_t *tidied = feature_record_tidied(value);
	if (!tidied)
		return;
	check_json(tidied);
	assert(!feature_record_is_legacy(tidied));
}

FUZZ_TARGET(micros_cache)
{
	/* No cache, however damaged, may keep a config from loading. */
	input_save(SCRATCH "/device_conn_cache.json", bytes, length);
	assert(loading_check(SCRATCH "/devices.json", CONFIG, strlen(CONFIG)));

	OWNED(buffer) struct buffer text = input_buffer(bytes, length);
	struct error err = { 0 };
	OWNED(json) json_t *root = cache_file_parse("cache", &text, &err);
	check_outcome(root, &err);
	const char *uid;
	json_t *value;
	json_object_foreach(root, uid, value)
		check_features(value);
	connections_migrate(root);
	assert(!connections_migrate(root));
}

#include "proto/pack.h"

#include <msgpack.h>
#include <string.h>

static int add_packed(void *out, const char *bytes, size_t length)
{
	buffer_add(out, bytes, length);
	return 0;
}

static void pack_value(msgpack_packer *packer, json_t *json)
{
	const char *key;
	size_t index;
	json_t *member;

	switch (json_typeof(json)) {
	case JSON_OBJECT:
		msgpack_pack_map(packer, json_object_size(json));
		json_object_foreach(json, key, member) {
			msgpack_pack_str_with_body(packer, key, strlen(key));
			pack_value(packer, member);
		}
		break;
	case JSON_ARRAY:
		msgpack_pack_array(packer, json_array_size(json));
		json_array_foreach(json, index, member)
			pack_value(packer, member);
		break;
	case JSON_STRING:
		msgpack_pack_str_with_body(packer, json_string_value(json),
					   json_string_length(json));
		break;
	case JSON_INTEGER:
		msgpack_pack_int64(packer, json_integer_value(json));
		break;
	case JSON_REAL:
		msgpack_pack_double(packer, json_real_value(json));
		break;
	case JSON_TRUE:
		msgpack_pack_true(packer);
		break;
	case JSON_FALSE:
		msgpack_pack_false(packer);
		break;
	case JSON_NULL:
		msgpack_pack_nil(packer);
		break;
	}
}

void pack_json(struct buffer *out, const json_t *json)
{
	msgpack_packer packer;
	msgpack_packer_init(&packer, out, add_packed);
	pack_value(&packer, (json_t *)json); /* jansson's iterators take no const. */
}

static json_t *convert(const msgpack_object *object);

/* msgpack-c may leave an empty string without an address, which jansson would refuse. */
static const char *bytes_of(const msgpack_object_str *text)
{
	return text->size ? text->ptr : "";
}

static json_t *convert_array(const msgpack_object_array *array)
{
	OWNED(json) json_t *json = json_array();
	for (uint32_t i = 0; i < array->size; i++) {
		if (json_array_append_new(json, convert(&array->ptr[i])) < 0)
			return NULL;
	}
	return TAKE(json);
}

static json_t *convert_map(const msgpack_object_map *map)
{
	OWNED(json) json_t *json = json_object();
	for (uint32_t i = 0; i < map->size; i++) {
		const msgpack_object_kv *pair = &map->ptr[i];
		const msgpack_object_str *key = &pair->key.via.str;
		if (pair->key.type != MSGPACK_OBJECT_STR ||
		    memchr(bytes_of(key), '\0', key->size) ||
		    json_object_setn_new(json, bytes_of(key), key->size, convert(&pair->val)) < 0)
			return NULL;
	}
	return json_object_size(json) == map->size ? TAKE(json) : NULL;
}

static json_t *convert(const msgpack_object *object)
{
	switch (object->type) {
	case MSGPACK_OBJECT_NIL:
		return json_null();
	case MSGPACK_OBJECT_BOOLEAN:
		return json_boolean(object->via.boolean);
	case MSGPACK_OBJECT_POSITIVE_INTEGER:
		return object->via.u64 <= INT64_MAX ? json_integer(object->via.i64) : NULL;
	case MSGPACK_OBJECT_NEGATIVE_INTEGER:
		return json_integer(object->via.i64);
	case MSGPACK_OBJECT_FLOAT32:
	case MSGPACK_OBJECT_FLOAT64:
		return json_real(object->via.f64);
	case MSGPACK_OBJECT_STR:
		return json_stringn(bytes_of(&object->via.str), object->via.str.size);
	case MSGPACK_OBJECT_ARRAY:
		return convert_array(&object->via.array);
	case MSGPACK_OBJECT_MAP:
		return convert_map(&object->via.map);
	default:
		return NULL;
	}
}

/* By lead byte from 0xca: the bytes that follow it, and what the number in them counts. */
enum { FIRST_SIZED = 0xca, TEXT = 0, NOTHING = -1 };
static const struct {
	int width, members_each;
} sized[] = {
	{ 4, NOTHING },  { 8, NOTHING },                                 /* floats */
	{ 1, NOTHING },  { 2, NOTHING }, { 4, NOTHING }, { 8, NOTHING }, /* unsigned */
	{ 1, NOTHING },  { 2, NOTHING }, { 4, NOTHING }, { 8, NOTHING }, /* signed */
	{ 2, NOTHING },  { 3, NOTHING }, { 5, NOTHING }, { 9, NOTHING }, /* extensions */
	{ 17, NOTHING }, { 1, TEXT },    { 2, TEXT },    { 4, TEXT },    /* strings */
	{ 2, 1 },        { 4, 1 },       { 2, 2 },       { 4, 2 },       /* arrays, maps */
};

/* msgpack-c allocates for whatever count is declared, so five bytes could ask for 100 GB. */
static bool counts_are_plausible(const unsigned char *bytes, size_t length)
{
	uint64_t declared = 0;
	for (uint64_t at = 0; at < length;) {
		unsigned lead = bytes[at++];
		if (lead >= 0xa0 && lead <= 0xbf)
			at += lead & 0x1f;
		if (lead >= 0xc4 && lead < FIRST_SIZED)
			return false; /* Binary or an extension, which we refuse anyway. */
		if (lead < FIRST_SIZED || lead >= FIRST_SIZED + COUNT(sized))
			continue;
		uint64_t number = 0;
		for (int i = 0; i < sized[lead - FIRST_SIZED].width && at < length; i++)
			number = number << 8 | bytes[at++];
		int members_each = sized[lead - FIRST_SIZED].members_each;
		at += members_each == TEXT ? number : 0;
		declared += members_each > 0 ? number * members_each : 0;
	}
	return declared <= length;
}

json_t *unpack_json(const char *bytes, size_t length, struct error *err)
{
	msgpack_unpacked unpacked;
	msgpack_unpacked_init(&unpacked);
	size_t used = 0;
	json_t *json = NULL;
	if (!counts_are_plausible((const unsigned char *)bytes, length) ||
	    msgpack_unpack_next(&unpacked, bytes, length, &used) != MSGPACK_UNPACK_SUCCESS)
		fail(err, ERR_INTERNAL, "", "malformed msgpack");
	else if (used != length)
		fail(err, ERR_INTERNAL, "", "bytes left over after a msgpack value");
	else if (!(json = convert(&unpacked.data)))
		fail(err, ERR_INTERNAL, "", "a msgpack value that JSON cannot hold");
	msgpack_unpacked_destroy(&unpacked);
	return json;
}

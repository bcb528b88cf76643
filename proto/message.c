#include "proto/message.h"

#include <endian.h>
#include <string.h>

#include "proto/pack.h"

#define PREFIX_SIZE sizeof(uint32_t)

bool message_encode(struct buffer *out, const struct message *message)
{
	OWNED(json) json_t *frame = json_pack("[iiIO]", PROTOCOL_VERSION, message->type,
					      (json_int_t)message->id, message->body);
	size_t start = out->length;
	buffer_add(out, &(uint32_t){ 0 }, PREFIX_SIZE);
	bool is_packed = pack_json(out, frame);

	size_t length = out->length - start - PREFIX_SIZE;
	if (!is_packed || length > FRAME_MAX) {
		buffer_truncate(out, start);
		return false;
	}
	memcpy(out->data + start, &(uint32_t){ htobe32(length) }, PREFIX_SIZE);
	return true;
}

static bool parse_frame(const char *bytes, size_t length, struct message *out, struct error *err)
{
	OWNED(json) json_t *frame = unpack_json(bytes, length, err);
	if (!frame)
		return false;

	json_int_t version = json_integer_value(json_array_get(frame, 0));
	if (version != PROTOCOL_VERSION)
		return fail(err, ERR_INTERNAL, "", "protocol version %lld, where %d is needed",
			    version, PROTOCOL_VERSION);

	json_int_t type;
	json_int_t id;
	json_t *body;
	if (json_unpack(frame, "[IIIo!]", &version, &type, &id, &body) < 0 || type < 0 ||
	    type >= MESSAGE_TYPE_COUNT || id < 0 || id > UINT32_MAX || !json_is_object(body))
		return fail(err, ERR_INTERNAL, "", "a frame of the wrong shape");
	*out = (struct message){ type, id, json_incref(body) };
	return true;
}

enum decode_status message_decode(struct buffer *in, struct message *out, struct error *err)
{
	uint32_t length;
	if (in->length < PREFIX_SIZE)
		return DECODE_INCOMPLETE;
	memcpy(&length, in->data, PREFIX_SIZE);
	length = be32toh(length);
	if (length > FRAME_MAX) {
		fail(err, ERR_INTERNAL, "", "a frame of %u bytes, past the limit of %zu", length,
		     FRAME_MAX);
		return DECODE_BAD;
	}
	if (in->length - PREFIX_SIZE < length)
		return DECODE_INCOMPLETE;
	if (!parse_frame(in->data + PREFIX_SIZE, length, out, err))
		return DECODE_BAD;
	buffer_consume(in, PREFIX_SIZE + length);
	return DECODE_DONE;
}

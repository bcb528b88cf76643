#include "worker/profile/encoding.h"

#include <string.h>

#include "proto/text.h"
#include "worker/profile/talk.h"

#define NON_ASCII 0x80

/* Where cp1252 differs from Latin-1: its characters from 0x80 on. It leaves five bytes unused. */
static const char *const cp1252[] = {
	/* clang-format off */
	"€", NULL, "‚", "ƒ", "„", "…", "†", "‡", "ˆ", "‰", "Š", "‹", "Œ", NULL, "Ž", NULL,
	NULL, "‘", "’", "“", "”", "•", "–", "—", "˜", "™", "š", "›", "œ", NULL, "ž", "Ÿ",
	/* clang-format on */
};

/* The UTF-8 of a byte past ASCII, or NULL if that encoding has no such character. */
static const char *character_of(unsigned char byte, const char *encoding, char room[static 3])
{
	bool is_windows = same_text(encoding, "cp1252");
	if (is_windows && byte < NON_ASCII + COUNT(cp1252))
		return cp1252[byte - NON_ASCII];
	memcpy(room, (char[]){ (char)(0xc0 | byte >> 6), (char)(byte & 0xbf), 0 }, 3);
	return is_windows || same_text(encoding, "latin-1") ? room : NULL;
}

void encoding_decode(struct buffer *out, const char *bytes, size_t length, bool keeps_colour)
{
	const char *encoding = talk_text("encoding");
	OWNED(buffer) struct buffer wide = { 0 };
	for (size_t i = 0; i < length; i++) {
		unsigned char byte = bytes[i];
		char room[3];
		const char *character =
			byte >= NON_ASCII ? character_of(byte, encoding, room) : NULL;
		if (character)
			buffer_add_text(&wide, character);
		else if (byte)
			buffer_add(&wide, bytes + i, 1);
	}
	OWNED(json) json_t *valid = text_json(wide.data, wide.length);
	if (keeps_colour)
		buffer_add(out, json_string_value(valid), json_string_length(valid));
	else
		text_add_plain(out, json_string_value(valid), json_string_length(valid));
}

/* Adds the byte for the character that `text` starts with. Returns that one's length, or 0. */
static size_t encode_character(struct buffer *out, const char *text, const char *encoding)
{
	if ((unsigned char)*text < NON_ASCII) {
		buffer_add(out, text, 1);
		return 1;
	}
	for (unsigned byte = NON_ASCII; byte <= UINT8_MAX; byte++) {
		char room[3];
		const char *character = character_of(byte, encoding, room);
		if (character && starts_with(text, character)) {
			buffer_add(out, &(char){ (char)byte }, 1);
			return strlen(character);
		}
	}
	return 0;
}

bool encoding_encode(struct buffer *out, const char *text, struct error *err)
{
	const char *encoding = talk_text("encoding");
	if (!encoding || same_text(encoding, "utf-8")) {
		buffer_add_text(out, text);
		return true;
	}
	for (size_t length; *text; text += length) {
		length = encode_character(out, text, encoding);
		if (!length)
			return fail(err, ERR_ARGUMENT, "", "The text has a character that %s lacks",
				    encoding);
	}
	return true;
}

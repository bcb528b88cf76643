/* Python's format specs: [[fill]align][sign][z][#][0][width][grouping][.precision][type]. */
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "config/profile/value.h"
#include "proto/text.h"

#define WIDTH_MAX 1024
#define DIGITS "0123456789"
#define HINT "Write it as for Python's format(), such as .3f or 02X."

struct spec {
	char fill[5];
	char align, sign, grouping, type;
	bool drops_negative_zero, is_alternate, pads_with_zeros;
	long width, precision; /* The latter is -1 if there is none. */
};

static bool is_among(char letter, const char *letters)
{
	return letter && strchr(letters, letter);
}

static char take(const char **at, const char *letters)
{
	return is_among(**at, letters) ? *(*at)++ : '\0';
}

static long take_number(const char **at)
{
	long number = isdigit((unsigned char)**at) ? strtol(*at, NULL, 10) : -1;
	*at += strspn(*at, DIGITS);
	return number;
}

static size_t character_count(const char *text)
{
	size_t count = 0;
	for (; *text; text++)
		count += (*text & 0xc0) != 0x80;
	return count;
}

/* The bytes that the first `count` characters take. */
static size_t character_bytes(const char *text, size_t count)
{
	size_t length = 0;
	while (text[length] && ((text[length] & 0xc0) == 0x80 || count--))
		length++;
	return length;
}

static bool parse_spec(struct spec *out, const char *at)
{
	*out = (struct spec){ .precision = -1 };
	size_t first = character_bytes(at, 1);
	if (first < sizeof(out->fill) && is_among(at[first], "<>=^")) {
		memcpy(out->fill, at, first);
		at += first;
	}
	out->align = take(&at, "<>=^");
	out->sign = take(&at, "+- ");
	out->drops_negative_zero = take(&at, "z");
	out->is_alternate = take(&at, "#");
	out->pads_with_zeros = !out->fill[0] && take(&at, "0");
	if (!out->fill[0])
		out->fill[0] = out->pads_with_zeros ? '0' : ' ';
	out->width = take_number(&at);
	out->grouping = take(&at, ",_");
	if (take(&at, ".") && (out->precision = take_number(&at)) < 0)
		return false;
	out->type = take(&at, "bcdeEfFgGnosxX%");
	if (out->grouping && is_among(out->type, out->grouping == ',' ? "cnsboxX" : "cns"))
		return false;
	return !*at && out->width <= WIDTH_MAX && out->precision <= WIDTH_MAX &&
	       (out->precision < 0 || !is_among(out->type, "bcdoxX"));
}

static void add_fill(struct buffer *out, const struct spec *spec, long count)
{
	for (; count > 0; count--)
		buffer_add_text(out, spec->fill);
}

static void add_padded(struct buffer *out, const struct spec *spec, char align, const char *prefix,
		       const char *body)
{
	long lack = spec->width - (long)(strlen(prefix) + character_count(body));
	lack = lack > 0 ? lack : 0;
	long before = align == '>' ? lack : align == '^' ? lack / 2 : 0;
	long between = align == '=' ? lack : 0;
	add_fill(out, spec, before);
	buffer_add_text(out, prefix);
	add_fill(out, spec, between);
	buffer_add_text(out, body);
	add_fill(out, spec, lack - before - between);
}

/* `text` starts with `whole` digits. Zeros that pad them are grouped along with them. */
static void add_number(struct buffer *out, const struct spec *spec, bool is_negative,
		       const char *text, long whole)
{
	bool has_radix = is_among(spec->type, "boxX");
	char align = spec->align ?: spec->pads_with_zeros ? '=' : '>';
	OWNED(buffer) struct buffer prefix = { 0 };
	if (is_negative || is_among(spec->sign, "+ "))
		buffer_add(&prefix, is_negative ? "-" : &spec->sign, 1);
	if (has_radix && spec->is_alternate)
		buffer_printf(&prefix, "0%c", spec->type);

	long group = has_radix ? 4 : 3;
	long room = spec->width - (long)(prefix.length + strlen(text + whole));
	long count = whole;
	while (spec->grouping && align == '=' && same_text(spec->fill, "0") &&
	       count + (count - 1) / group < room)
		count++;
	OWNED(buffer) struct buffer body = { 0 };
	for (long left = count; left > 0; left--) {
		buffer_add(&body, left > whole ? "0" : text + whole - left, 1);
		if (spec->grouping && left > 1 && (left - 1) % group == 0)
			buffer_add(&body, &spec->grouping, 1);
	}
	buffer_add_text(&body, text + whole);
	add_padded(out, spec, align, buffer_text(&prefix), buffer_text(&body));
}

/* Without a type, a real keeps a digit after its point, and so needs an exponent one sooner. */
static char *general_text(double real, const struct spec *spec, int precision)
{
	OWNED(text) char *scientific = xasprintf("%#.*e", precision - 1, real);
	long exponent = strtol(strchr(scientific, 'e') + 1, NULL, 10);
	bool is_fixed = exponent >= -4 && exponent < precision - !spec->type;
	OWNED(text) char *text = is_fixed ? xasprintf("%#.*f", precision - 1 - (int)exponent, real)
					  : TAKE(scientific);
	const char *tail = strchrnul(text, 'e');
	const char *end = tail;
	while (!spec->is_alternate && end[-1] == '0')
		end--;
	if (!spec->is_alternate && end[-1] == '.')
		end += is_fixed && !spec->type ? 1 : -1;
	return xasprintf("%.*s%s", (int)(end - text), text, tail);
}

static char *shortest_text(double real, const struct spec *spec)
{
	OWNED(buffer) struct buffer text = { 0 };
	buffer_add_real(&text, real);
	int mantissa = (int)strcspn(text.data, "e");
	return xasprintf("%.*s%s%s", mantissa, text.data,
			 spec->is_alternate && !strchr(text.data, '.') ? "." : "",
			 text.data + mantissa);
}

static char *real_text(double real, const struct spec *spec)
{
	int precision = spec->precision < 0 ? 6 : (int)spec->precision;
	if (is_among(spec->type, "eE"))
		return xasprintf(spec->is_alternate ? "%#.*e" : "%.*e", precision, real);
	if (is_among(spec->type, "fF"))
		return xasprintf(spec->is_alternate ? "%#.*f" : "%.*f", precision, real);
	if (spec->type == '%')
		return xasprintf(spec->is_alternate ? "%#.*f%%" : "%.*f%%", precision, real * 100);
	return spec->type || spec->precision >= 0 ? general_text(real, spec, precision ?: 1)
						  : shortest_text(real, spec);
}

static bool add_real(struct buffer *out, double real, const struct spec *spec)
{
	if (is_among(spec->type, "bcdosxX") || (spec->type == '%' && !isfinite(real * 100)))
		return false;
	OWNED(text) char *text = real_text(fabs(real), spec);
	if (is_among(spec->type, "EG") && strchr(text, 'e'))
		*strchr(text, 'e') = 'E';
	bool is_plain_zero = spec->drops_negative_zero && strtod(text, NULL) == 0;
	add_number(out, spec, signbit(real) && !is_plain_zero, text, (long)strspn(text, DIGITS));
	return true;
}

static unsigned base_of(char type)
{
	switch (type) {
	case 'b':
		return 2;
	case 'o':
		return 8;
	case 'x':
	case 'X':
		return 16;
	default:
		return 10;
	}
}

static bool add_integer(struct buffer *out, int64_t number, const struct spec *spec)
{
	if (is_among(spec->type, "eEfFgG%"))
		return add_real(out, (double)number, spec);
	if (spec->type == 's' || spec->precision >= 0 || spec->drops_negative_zero)
		return false;
	if (spec->type == 'c') {
		if (spec->sign || spec->is_alternate || number < 1 || number > 0x7f)
			return false;
		add_number(out, spec, false, (char[]){ (char)number, '\0' }, 0);
		return true;
	}
	unsigned base = base_of(spec->type);
	const char *digits = spec->type == 'X' ? DIGITS "ABCDEF" : DIGITS "abcdef";
	uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
	char text[65] = "";
	char *start = text + sizeof(text) - 1;
	do
		*--start = digits[rest % base];
	while (rest /= base);
	add_number(out, spec, number < 0, start, (long)strlen(start));
	return true;
}

static bool add_string(struct buffer *out, const char *text, const struct spec *spec)
{
	if ((spec->type && spec->type != 's') || spec->sign || spec->drops_negative_zero ||
	    spec->is_alternate || spec->grouping || spec->align == '=')
		return false;
	size_t length = spec->precision < 0 ? strlen(text) : character_bytes(text, spec->precision);
	OWNED(text) char *shown = xasprintf("%.*s", (int)length, text);
	add_padded(out, spec, spec->align ?: '<', "", shown);
	return true;
}

bool value_check_spec(const char *spec, struct error *err)
{
	return parse_spec(&(struct spec){ 0 }, spec) ||
	       fail(err, ERR_ARGUMENT, HINT, "\"%.40s\" is not a valid format spec", spec);
}

bool value_format(struct buffer *out, const json_t *value, const char *spec, struct error *err)
{
	struct spec parsed;
	if (!parse_spec(&parsed, spec))
		return value_check_spec(spec, err);
	OWNED(text) char *text = value_text(value);
	bool fits = false;
	if (json_is_string(value) || !*spec)
		fits = add_string(out, text, &parsed);
	else if (json_is_real(value))
		fits = add_real(out, json_real_value(value), &parsed);
	else if (json_is_integer(value) || json_is_boolean(value))
		fits = add_integer(out, json_integer_value(value) + json_is_true(value), &parsed);
	return fits || fail(err, ERR_ARGUMENT, "Give a value of the kind that the format is for.",
			    "%.80s cannot be written in the format \"%.40s\"", text, spec);
}

size_t value_width(const char *spec)
{
	struct spec parsed;
	return parse_spec(&parsed, spec) && parsed.width > 0 ? parsed.width : 0;
}

/* A fill that could be a part of the value stays. */
static char *unpadded(const char *text, const struct spec *spec)
{
	size_t step = strlen(spec->fill);
	if (spec->width <= 0 || isalnum((unsigned char)*spec->fill) || is_among(*spec->fill, "+-."))
		return xstrdup(text);
	int sign = spec->align == '=' && is_among(*text, "+-");
	const char *start = text + sign;
	while (starts_with(start, spec->fill))
		start += step;
	size_t length = strlen(start);
	while (length >= step && starts_with(start + length - step, spec->fill))
		length -= step;
	return xasprintf("%.*s%.*s", sign, text, (int)length, start);
}

static json_t *read_number(const char *text, const struct spec *spec)
{
	OWNED(buffer) struct buffer plain = { 0 };
	buffer_add(&plain, text, is_among(*text, "+-"));
	text += plain.length;
	if (is_among(spec->type, "bo") && !(text[0] == '0' && text[1] == spec->type))
		buffer_printf(&plain, "0%c", spec->type);
	for (; *text; text++) {
		if (*text == '%' && spec->type == '%' && !text[1])
			buffer_add_text(&plain, "e-2");
		else if (*text != spec->grouping || strspn(text + 1, DIGITS "abcdefABCDEF") < 3)
			buffer_add(&plain, text, 1);
	}
	if (is_among(spec->type, "boxX"))
		return value_parse_int(buffer_text(&plain), is_among(spec->type, "xX") ? 16 : 0);
	json_t *whole = value_parse_int(buffer_text(&plain), 10);
	return whole || spec->type == 'd' ? whole : value_coerce(buffer_text(&plain), "float");
}

json_t *value_unformat(const char *text, const char *spec)
{
	struct spec parsed;
	if (!parse_spec(&parsed, spec))
		return text_json(text, strlen(text));
	OWNED(text) char *bare = unpadded(text, &parsed);
	bool is_numeric = parsed.type ? !is_among(parsed.type, "sc")
				      : parsed.grouping || parsed.sign || parsed.pads_with_zeros;
	OWNED(json) json_t *number = is_numeric ? read_number(bare, &parsed) : NULL;
	return json_is_number(number) ? TAKE(number) : text_json(bare, strlen(bare));
}

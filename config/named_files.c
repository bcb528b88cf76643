#include "config/named_files.h"

#include <errno.h>

#include "config/source.h"
#include "proto/file.h"
#include "proto/text.h"

bool named_files_read(json_t *files, const char *path, struct buffer *out)
{
	bool was_read = file_read(path, SOURCE_MAX, out);
	int cause = errno;
	json_int_t found = was_read ? (json_int_t)text_hash(buffer_text(out), out->length) : cause;
	json_object_set_new_nocheck(files, path, json_integer(found));
	errno = cause;
	return was_read;
}

static bool reads_the_same(const char *path, const json_t *found, struct buffer *out)
{
	OWNED(json) json_t *now = json_object();
	named_files_read(now, path, out);
	return json_equal(json_object_get(now, path), found);
}

bool named_files_have_changed(json_t *files)
{
	const char *path;
	json_t *found;
	json_object_foreach(files, path, found) {
		OWNED(buffer) struct buffer bytes = { 0 };
		if (!reads_the_same(path, found, &bytes))
			return true;
	}
	return false;
}

bool named_files_pass(json_t *files, named_file_check *check, const char *guards, struct error *err)
{
	const char *path;
	json_t *found;
	json_object_foreach(files, path, found) {
		OWNED(buffer) struct buffer bytes = { 0 };
		if (!reads_the_same(path, found, &bytes))
			return fail(err, ERR_CONFIG, "Save it again.",
				    "%s changed while it was being read", path);
		if (!check(guards, path, &bytes, err))
			return false;
	}
	return true;
}

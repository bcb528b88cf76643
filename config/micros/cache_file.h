/* A JSON object in a file that people edit and that several supervisors may write. */
#pragma once

#include "proto/buffer.h"
#include "proto/error.h"

/* NULL and `err` if it is damaged. A blank file is an empty object. */
json_t *cache_file_parse(const char *path, const struct buffer *bytes, struct error *err);
char *cache_file_describe_damage(const struct error *flaw); /* That `err`, as a warning. */

/* From cache_file_open() until its release, no other boardmux writes to that folder. */
struct cache_file {
	char *path;
	size_t limit;
	int lock;
	json_t *root; /* To change in place. Empty if the file is missing or damaged. */
	bool is_damaged;
	char *aside; /* Where the save has put the damaged one. */
};

#define CACHE_FILE_CLOSED  \
	{                  \
		.lock = -1 \
	}

bool cache_file_open(struct cache_file *file, const char *path, size_t limit, struct error *err);
/* Replaces it in one step. A damaged one is first set aside as PATH.damaged-N. */
bool cache_file_save(struct cache_file *file, struct error *err);
void release_cache_file(struct cache_file *file);

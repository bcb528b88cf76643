/* Files and paths. On failure these leave the cause in errno. */
#pragma once

#include <sys/stat.h>

#include "proto/buffer.h"

/* Opens a regular file without ever waiting on a FIFO or a device. Anything else is EINVAL. */
int file_open_regular(const char *path, struct stat *status);

/* Adds a whole regular file to `out`; EFBIG past `limit`. */
bool file_read(const char *path, size_t limit, struct buffer *out);
/* Adds up to `length` bytes from `offset` to `out`. */
bool file_read_part(int fd, uint64_t offset, size_t length, struct buffer *out);
bool file_write_all(int fd, const void *bytes, size_t length);

/* Both replace `path` in one step, so no reader sees half of it. */
bool file_save_json(const char *path, const json_t *json);
bool file_copy(const char *from, const char *path, size_t limit);

/* Text that tells this file from any that later takes its name; NULL if there is none. */
char *file_identity(const char *path);

/* NULL if it is missing or damaged. */
json_t *file_load_json(const char *path);

/* The names in a folder, sorted, as a JSON array; empty if it cannot be read. */
json_t *folder_list(const char *path);
/* The same, each with the folder before it. */
json_t *folder_paths(const char *folder);
/* Makes a private folder, with any missing parents. */
bool folder_make(const char *path);
/* Removes a file or a tree. Follows no links. */
void file_remove(const char *path);

/* `path` made absolute against `base`, with a leading `~` expanded. */
char *path_resolve(const char *base, const char *path);
/* Is `path` that folder, or below it? Goes by the text alone. */
bool path_within(const char *path, const char *folder);
char *path_parent(const char *path);
/* Like realpath(), but a part that does not exist yet is kept as written. */
char *path_real(const char *path);
const char *path_home(void);

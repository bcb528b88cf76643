/* A device's output on disk: raw bytes with arrival times, and marks. The oldest part gives way. */
#pragma once

#include "proto/error.h"
#include "worker/console/segment.h"

#define LOG_SEGMENTS_MAX 64

struct log_segment {
	uint64_t number;
	struct cursor start;
	uint64_t size;
};

/* Where a record starts. */
struct log_bookmark {
	struct cursor start;
	uint64_t segment_number, offset;
};

struct log {
	int folder; /* Locked, so there is one writer. */
	int fd;     /* The newest segment, or -1 if the next append must start one. */
	uint64_t limit;
	struct log_segment segments[LOG_SEGMENTS_MAX]; /* Oldest first. */
	size_t segment_count;
	uint64_t next_number;
	/* A ring of the latest records, so that a reader who is nearly up to date need not scan. */
	struct log_bookmark bookmarks[8];
	unsigned bookmarks_made;
	uint64_t refused_bytes; /* By the disk, since the log was opened. */
	struct cursor end;
	struct cursor boot; /* Just before the latest flash or reset; else the very start. */
};

/* Makes the log, or carries on with one that was left in any state. */
struct log *log_open(const char *path, uint64_t limit, struct error *err);
void log_close(struct log *log);

/* What the disk refuses is still counted, and readers meet it as a loss. */
void log_append(struct log *log, const char *bytes, size_t length, int64_t time_ms);
void log_mark(struct log *log, const char *type, const char *detail);

/* Does the board start anew at a mark of this type? */
bool log_mark_is_boot(const char *type);

/* A descriptor for reading one of `log->segments`, or -1. */
int log_open_segment(const struct log *log, const struct log_segment *segment);

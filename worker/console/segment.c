#include "worker/console/segment.h"

#include <string.h>
#include <unistd.h>

#include "proto/file.h"

#define MAGIC "BMUXLOG\n"
#define MAGIC_SIZE 8
#define READ_AHEAD (16 * KIB)

static void put(struct buffer *out, uint64_t number, size_t size)
{
	char *bytes = buffer_reserve(out, size);
	for (size_t i = 0; i < size; i++)
		bytes[i] = (char)(number >> (8 * i));
	buffer_commit(out, size);
}

static uint64_t get(const char *bytes, size_t size)
{
	uint64_t number = 0;
	for (size_t i = 0; i < size; i++)
		number |= (uint64_t)(unsigned char)bytes[i] << (8 * i);
	return number;
}

void segment_add_header(struct buffer *out, const struct segment_header *header)
{
	buffer_add(out, MAGIC, MAGIC_SIZE);
	put(out, header->version, 4);
	put(out, header->start.log_id, 4);
	put(out, header->start.bytes, 8);
	put(out, header->start.marks, 8);
	put(out, header->boot.bytes, 8);
	put(out, header->boot.marks, 8);
}

bool segment_read_header(int fd, struct segment_header *out)
{
	OWNED(buffer) struct buffer header = { 0 };
	if (!file_read_part(fd, 0, SEGMENT_HEADER_SIZE, &header) ||
	    header.length < SEGMENT_HEADER_SIZE || memcmp(header.data, MAGIC, MAGIC_SIZE) != 0)
		return false;
	const char *bytes = header.data;
	uint32_t log_id = get(bytes + 12, 4);
	*out = (struct segment_header){
		.version = get(bytes + 8, 4),
		.start = { log_id, get(bytes + 16, 8), get(bytes + 24, 8), AT_LINE_START },
		.boot = { log_id, get(bytes + 32, 8), get(bytes + 40, 8), AT_LINE_START },
	};
	/* No log gets that far, and counting on from there could wrap around. */
	bool is_possible = out->start.bytes <= INT64_MAX && out->start.marks <= INT64_MAX;
	return is_possible || out->version != LOG_FORMAT_VERSION;
}

/* Tells a record's header from the zeros or stale data that a power cut leaves. */
static uint8_t checksum(const char *header)
{
	uint8_t sum = 0x5a;
	for (size_t i = 0; i < RECORD_HEADER_SIZE - 1; i++)
		sum = (uint8_t)(sum * 31 + (uint8_t)header[i]);
	return sum;
}

void segment_add_record(struct buffer *out, const struct record *record)
{
	size_t start = out->length;
	put(out, (uint64_t)record->time_ms, 8);
	put(out, record->length, 2);
	put(out, record->kind, 1);
	put(out, checksum(out->data + start), 1);
	buffer_add(out, record->bytes, record->length);
}

static bool read_ahead(struct segment_scan *scan, size_t needed)
{
	struct buffer *ahead = &scan->ahead;
	/* Unlike file_read_part(), this spends no call on finding the end of the file. */
	while (ahead->length < needed) {
		size_t most = needed - ahead->length + READ_AHEAD;
		ssize_t got = pread(scan->fd, buffer_reserve(ahead, most), most,
				    (off_t)(scan->offset + ahead->length));
		if (got <= 0)
			break;
		buffer_commit(ahead, got);
	}
	if (ahead->length >= needed)
		return true;
	buffer_truncate(ahead, 0); /* A torn record may yet be cut off and written anew. */
	return false;
}

bool segment_next(struct segment_scan *scan, struct record *out)
{
	buffer_consume(&scan->ahead, scan->handed_out);
	scan->handed_out = 0;
	if (scan->fd < 0 || !read_ahead(scan, RECORD_HEADER_SIZE))
		return false;

	const char *header = scan->ahead.data;
	struct record record = {
		.time_ms = (int64_t)get(header, 8),
		.length = get(header + 8, 2),
		.kind = (enum record_kind)get(header + 10, 1),
	};
	if (get(header + 11, 1) != checksum(header) || record.kind < RECORD_DATA ||
	    record.kind > RECORD_BOOT_MARK || !read_ahead(scan, RECORD_HEADER_SIZE + record.length))
		return false;

	record.bytes = scan->ahead.data + RECORD_HEADER_SIZE;
	scan->handed_out = RECORD_HEADER_SIZE + record.length;
	scan->offset += scan->handed_out;
	*out = record;
	return true;
}

void release_segment_scan(struct segment_scan *scan)
{
	release_fd(&scan->fd);
	release_buffer(&scan->ahead);
	scan->handed_out = 0;
}

void record_advance(const struct record *record, struct cursor *cursor)
{
	if (record->kind == RECORD_DATA || record->kind == RECORD_LOSS)
		cursor->bytes += record->length;
	else
		cursor->marks++;
}

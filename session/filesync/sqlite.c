#include "session/filesync/sqlite.h"

#include <endian.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/reader.h"

enum { PAGE_MAX = 65536, FRAME_HEAD = 24, JOURNAL_HEAD = 28, LOG_MAGIC = 0x377f0682 };

struct log {
	int fd;
	bool big_endian; /* Its checksums' words. */
	uint32_t page_size, sums[2];
	uint8_t salts[8];
};

static bool is_page_size(uint32_t size, uint32_t least)
{
	return size >= least && size <= PAGE_MAX && !(size & (size - 1));
}

static bool read_at(int fd, uint8_t *bytes, size_t size, off_t at, struct reader *out)
{
	*out = (struct reader){ .at = bytes, .left = size };
	return pread(fd, bytes, size, at) == (ssize_t)size;
}

static int write_page(int database, const uint8_t *page, uint32_t size, uint32_t number)
{
	errno = ENOSPC;
	return pwrite(database, page, size, (off_t)(number - 1) * size) == size ? 0 : -1;
}

static void add_to_sums(struct log *log, const uint8_t *bytes, size_t size)
{
	for (size_t at = 0; at < size; at += 4) {
		size_t which = at / 4 % 2;
		uint32_t word;

		memcpy(&word, bytes + at, 4);
		log->sums[which] +=
			(log->big_endian ? be32toh(word) : le32toh(word)) + log->sums[1 - which];
	}
}

static bool sums_match(const struct log *log, struct reader *r)
{
	return reader_u32(r) == log->sums[0] && reader_u32(r) == log->sums[1];
}

static bool open_log(struct log *log)
{
	uint8_t head[SQLITE_LOG_HEAD_SIZE];
	struct reader r;

	if (!read_at(log->fd, head, sizeof head, 0, &r))
		return false;
	uint32_t magic = reader_u32(&r);

	log->big_endian = magic & 1;
	reader_take(&r, 4); /* The format's version. */
	log->page_size = reader_u32(&r);
	reader_take(&r, 4); /* How often it has started again. */
	memcpy(log->salts, reader_take(&r, sizeof log->salts), sizeof log->salts);
	add_to_sums(log, head, sizeof head - 8);
	return (magic & ~1U) == LOG_MAGIC && is_page_size(log->page_size, SQLITE_PAGE_MIN) &&
	       sums_match(log, &r);
}

static bool read_frame(const struct log *log, uint8_t *frame, off_t index, struct reader *r)
{
	size_t size = FRAME_HEAD + log->page_size;

	return read_at(log->fd, frame, size, SQLITE_LOG_HEAD_SIZE + index * (off_t)size, r);
}

/* The number of frames up to the last commit, and the database's pages after that. */
static off_t count_committed(struct log *log, uint8_t *frame, uint32_t *pages)
{
	off_t committed = 0;
	struct reader r;

	for (off_t index = 0; read_frame(log, frame, index, &r); index++) {
		uint32_t number = reader_u32(&r), commits = reader_u32(&r);
		const uint8_t *salts = reader_take(&r, sizeof log->salts);

		add_to_sums(log, frame, 8);
		add_to_sums(log, frame + FRAME_HEAD, log->page_size);
		if (!number || memcmp(salts, log->salts, sizeof log->salts) != 0 ||
		    !sums_match(log, &r))
			break;
		if (commits) {
			committed = index + 1;
			*pages = commits;
		}
	}
	return committed;
}

int sqlite_play_log(int fd, int database)
{
	struct log log = { .fd = fd };
	uint32_t pages = 0;
	struct reader r;

	if (!open_log(&log))
		return 0;
	AUTO_FREE uint8_t *frame = xcalloc(1, FRAME_HEAD + log.page_size);
	off_t committed = count_committed(&log, frame, &pages);

	for (off_t index = 0; index < committed && read_frame(&log, frame, index, &r); index++) {
		uint32_t number = reader_u32(&r);

		if (number <= pages &&
		    write_page(database, frame + FRAME_HEAD, log.page_size, number) < 0)
			return -1;
	}
	return committed ? ftruncate(database, (off_t)pages * log.page_size) : 0;
}

/* A journal is one or more of these, each at the start of a sector and followed by its pages. */
struct segment {
	uint32_t records, nonce, pages, sector_size, page_size;
};

static bool read_segment(int journal, off_t at, struct segment *out)
{
	static const uint8_t magic[] = {
		SQLITE_JOURNAL_START, 0xd5, 0x05, 0xf9, 0x20, 0xa1, 0x63, 0xd7
	};
	uint32_t *fields[] = { &out->records, &out->nonce, &out->pages, &out->sector_size,
			       &out->page_size };
	uint8_t head[JOURNAL_HEAD];
	struct reader r;

	if (!read_at(journal, head, sizeof head, at, &r) ||
	    memcmp(reader_take(&r, sizeof magic), magic, sizeof magic) != 0)
		return false;
	for (size_t i = 0; i < COUNT(fields); i++)
		*fields[i] = reader_u32(&r);
	return true;
}

/* 1 if it was played, and 0 where the journal ends. */
static int play_record(int journal, off_t at, const struct segment *first, uint32_t nonce,
		       int database)
{
	AUTO_FREE uint8_t *record = xcalloc(1, first->page_size + 8);
	struct reader r;

	if (!read_at(journal, record, first->page_size + 8, at, &r))
		return 0;
	uint32_t number = reader_u32(&r);
	const uint8_t *page = reader_take(&r, first->page_size);

	for (int32_t i = (int32_t)first->page_size - 200; i > 0; i -= 200)
		nonce += page[i];
	if (!number || reader_u32(&r) != nonce)
		return 0;
	return number <= first->pages && write_page(database, page, first->page_size, number) < 0
		       ? -1
		       : 1;
}

int sqlite_roll_back(int journal, int database)
{
	struct segment first, segment;
	int going = 1;

	if (!read_segment(journal, 0, &first) || !is_page_size(first.page_size, SQLITE_PAGE_MIN) ||
	    !is_page_size(first.sector_size, 32))
		return 0;
	for (off_t at = 0; going > 0 && read_segment(journal, at, &segment);) {
		at += first.sector_size;
		for (uint32_t i = 0; going > 0 && i < segment.records; i++) {
			going = play_record(journal, at, &first, segment.nonce, database);
			at += first.page_size + 8;
		}
		at = (at + first.sector_size - 1) / first.sector_size * first.sector_size;
	}
	return going < 0 ? -1 : ftruncate(database, (off_t)first.pages * first.page_size);
}

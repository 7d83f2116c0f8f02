#include "session/worker/odb/odb_parse.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/mem.h"
#include "base/text.h"

enum { MORE = 0x80, LONGEST_COPY = 0x10000 };

/* Seven bits to a byte, lowest first. */
static uint64_t read_size(struct reader *r)
{
	uint64_t size = 0;
	uint8_t byte = MORE;

	for (unsigned shift = 0; byte & MORE && shift < 56; shift += 7) {
		byte = reader_u8(r);
		size |= (uint64_t)(byte & 0x7f) << shift;
	}
	r->bad |= byte & MORE;
	return size;
}

static uint64_t read_distance(struct reader *r)
{
	uint8_t byte = reader_u8(r);
	uint64_t distance = byte & 0x7f;

	while (byte & MORE && distance < 1ULL << 48) {
		byte = reader_u8(r);
		distance = (distance + 1) << 7 | (byte & 0x7f);
	}
	r->bad |= byte & MORE || !distance;
	return distance;
}

bool odb_parse_entry(const void *bytes, size_t size, struct odb_entry *out)
{
	struct reader r = { .at = bytes, .left = size };
	uint8_t first = reader_u8(&r);

	*out = (struct odb_entry){ .type = (git_object_t)(first >> 4 & 7), .size = first & 15 };
	if (first & MORE)
		out->size |= read_size(&r) << 4;
	if (out->type == GIT_OBJECT_OFS_DELTA)
		out->back = read_distance(&r);
	const uint8_t *base = out->type == GIT_OBJECT_REF_DELTA ? reader_take(&r, OID_BYTES) : NULL;

	if (base)
		memcpy(out->base.id, base, OID_BYTES);
	out->length = size - r.left;
	return !r.bad;
}

/* A number of which only the bytes that `present` has a bit for are stored. */
static size_t read_sparse(struct reader *r, unsigned present)
{
	size_t number = 0;

	for (unsigned shift = 0; present; present >>= 1, shift += 8)
		if (present & 1)
			number |= (size_t)reader_u8(r) << shift;
	return number;
}

static const uint8_t *read_piece(struct reader *r, const struct buf *base, size_t *size)
{
	struct reader source = { .at = (const uint8_t *)buf_text(base), .left = base->len };
	uint8_t command = reader_u8(r);

	if (!(command & MORE))
		return (*size = command) ? reader_take(r, command) : NULL;
	reader_take(&source, read_sparse(r, command & 15));
	*size = read_sparse(r, command >> 4 & 7);
	*size = *size ? *size : LONGEST_COPY;
	return r->bad ? NULL : reader_take(&source, *size);
}

int odb_parse_delta(const struct buf *base, const struct buf *delta, uint64_t max, struct buf *out)
{
	struct reader r = { .at = (const uint8_t *)buf_text(delta), .left = delta->len };
	uint64_t before = read_size(&r), after = read_size(&r);

	if (r.bad || before != base->len)
		return EBADMSG;
	if (after > max)
		return EFBIG;
	while (r.left) {
		size_t size;
		const uint8_t *piece = read_piece(&r, base, &size);

		if (!piece || size > after - out->len)
			return EBADMSG;
		buf_add(out, piece, size);
	}
	return out->len == after ? 0 : EBADMSG;
}

static void read_header(const char *line, struct odb_commit *out)
{
	const char *after_address = strrchr(line, '>');

	if (text_starts(line, "parent ") && out->parent_count < ODB_PARENTS_MAX)
		out->parent_count +=
			oid_parse(line + strlen("parent "), &out->parents[out->parent_count]);
	else if (text_starts(line, "committer ") && after_address)
		out->time = MIN(MAX(strtoll(after_address + 1, NULL, 10), 0), 1LL << 37);
	else if (text_starts(line, "author "))
		text_copy(out->author, sizeof out->author, line + strlen("author "));
}

bool odb_parse_commit(const char *text, struct odb_commit *out)
{
	AUTO_FREE char *copy = xstrdup(text);
	char *rest = copy, *line;

	*out = (struct odb_commit){ 0 };
	if (!text_starts(text, "tree ") || !oid_parse(text + strlen("tree "), &out->tree))
		return false;
	while ((line = strsep(&rest, "\n")) && *line)
		read_header(line, out);
	if ((line = strstr(out->author, " <")))
		*line = '\0';
	if (rest)
		text_copy(out->subject, sizeof out->subject, strsep(&rest, "\n"));
	return true;
}

/* NOLINTNEXTLINE(readability-non-const-parameter) */
static bool interpret(char *name, unsigned long mode, struct entry *entry)
{
	entry->kind = S_ISDIR(mode)   ? ENTRY_DIR
		      : S_ISLNK(mode) ? ENTRY_LINK
		      : S_ISREG(mode) ? ENTRY_FILE
				      : ENTRY_OUT;
	if (entry->kind == ENTRY_OUT)
		entry->mode = OUT_SKIPPED;
	else if (entry->kind != ENTRY_LINK)
		entry->mode = S_ISDIR(mode) || mode & S_IXUSR ? 0755 : 0644;
	return strcmp(name, ".git") != 0;
}

bool odb_parse_tree(const void *bytes, size_t size, struct listing *out)
{
	return tree_parse(bytes, size, interpret, out);
}

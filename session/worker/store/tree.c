#include "session/worker/store/tree.h"

#include <string.h>

#include "base/mem.h"
#include "base/percent.h"
#include "base/reader.h"

enum { GIT_DIR = 040000, GIT_FILE = 0100644, GIT_PROGRAM = 0100755, GIT_LINK = 0120000 };

const char *out_reason_word(unsigned reason)
{
	static const char *const words[OUT_REASONS] = {
		[OUT_CACHE] = "cache",     [OUT_LARGE] = "large",
		[OUT_SKIPPED] = "skipped", [OUT_DATABASE] = "database",
		[OUT_SPECIAL] = "special", [OUT_UNREADABLE] = "unreadable",
		[OUT_MOUNT] = "mount",     [OUT_DEEP] = "deep",
		[OUT_BUSY] = "busy",
	};

	return words[reason < OUT_REASONS ? reason : OUT_SKIPPED];
}

bool entry_same(const struct entry *a, const struct entry *b)
{
	if (!a || !b)
		return a == b;
	return a->kind == b->kind && a->mode == b->mode && git_oid_equal(&a->oid, &b->oid);
}

bool entry_is(const struct entry *entry, enum entry_kind kind)
{
	return entry && entry->kind == kind;
}

bool entry_is_blob(const struct entry *entry)
{
	return entry_is(entry, ENTRY_FILE) || entry_is(entry, ENTRY_LINK);
}

unsigned entry_git_mode(const struct entry *entry)
{
	if (entry->kind == ENTRY_DIR)
		return GIT_DIR;
	if (entry->kind == ENTRY_LINK)
		return GIT_LINK;
	return entry->kind == ENTRY_FILE && entry->mode & 0100 ? GIT_PROGRAM : GIT_FILE;
}

void listing_free(struct listing *l)
{
	for (size_t i = 0; i < COUNT(l->owned); i++)
		free(l->owned[i]);
	*l = (struct listing){ 0 };
}

static int by_name(const void *a, const void *b)
{
	return strcmp((*(const struct entry *const *)a)->name,
		      (*(const struct entry *const *)b)->name);
}

const struct entry *listing_find(const struct listing *l, const char *name)
{
	const struct entry *key = &(struct entry){ .name = name };
	const struct entry *const *found =
		l->count ? bsearch(&key, l->items, l->count, sizeof(void *), by_name) : NULL;

	return found ? *found : NULL;
}

git_oid tree_filler(void)
{
	return object_hash(GIT_OBJECT_BLOB, "", 0);
}

static uint16_t usual_mode(unsigned git_mode)
{
	return git_mode == GIT_DIR ? 0755 : git_mode & 0777;
}

/*
 * git fsck objects to whatever some filesystem would take for .git or .gitmodules: NTFS has short
 * names with a tilde and takes a backslash for a slash, and HFS ignores some characters.
 */
static void encode_name(const struct entry *entry, struct buf *out)
{
	bool leading = true;

	for (const unsigned char *c = (const unsigned char *)entry->name; *c; c++) {
		if (*c == '%' || *c == '~' || *c == '\\' || (*c == '.' && leading))
			buf_printf(out, "%%%02x", *c);
		else
			buf_putc(out, (char)*c);
		leading &= *c >= 0x80;
	}
	if (entry->kind == ENTRY_OUT)
		buf_printf(out, "%%%%-%s", out_reason_word(entry->mode));
	else if (entry->mode != usual_mode(entry_git_mode(entry)))
		buf_printf(out, "%%%%%04o", entry->mode);
}

struct line {
	const struct entry *entry;
	size_t at; /* Of its name, which for a directory ends in a slash, as git sorts it. */
};

static int by_git_order(const void *a, const void *b, void *names)
{
	return strcmp((char *)names + ((const struct line *)a)->at,
		      (char *)names + ((const struct line *)b)->at);
}

static void encode_line(const struct entry *entry, const char *name, struct buf *out)
{
	unsigned mode = entry_git_mode(entry);
	git_oid oid = entry->kind == ENTRY_OUT ? tree_filler() : entry->oid;

	buf_puts(out, mode == GIT_FILE      ? "100644 "
		      : mode == GIT_PROGRAM ? "100755 "
		      : mode == GIT_LINK    ? "120000 "
					    : "40000 ");
	buf_add(out, name, strcspn(name, "/"));
	buf_putc(out, '\0');
	buf_add(out, oid.id, OID_BYTES);
}

void tree_encode(const struct listing *l, struct buf *out)
{
	AUTO_FREE struct line *lines = xcalloc(l->count + 1, sizeof *lines);
	AUTO_BUF struct buf names = { 0 };

	for (size_t i = 0; i < l->count; i++) {
		lines[i] = (struct line){ l->items[i], names.len };
		encode_name(l->items[i], &names);
		if (l->items[i]->kind == ENTRY_DIR)
			buf_putc(&names, '/');
		buf_putc(&names, '\0');
	}
	qsort_r(lines, l->count, sizeof *lines, by_git_order, names.data);
	for (size_t i = 0; i < l->count; i++)
		encode_line(lines[i].entry, names.data + lines[i].at, out);
}

static void decode_suffix(const char *suffix, struct entry *entry)
{
	if (*suffix != '-') {
		entry->mode = strtoul(suffix, NULL, 8) & 07777;
		return;
	}
	*entry = (struct entry){ .name = entry->name, .kind = ENTRY_OUT, .mode = OUT_SKIPPED };
	for (unsigned reason = 0; reason < OUT_REASONS; reason++)
		if (strcmp(suffix + 1, out_reason_word(reason)) == 0)
			entry->mode = (uint16_t)reason;
}

/* Decodes in place. */
static void decode_name(char *name, struct entry *entry)
{
	char *to = name;

	for (const char *from = name; *from;) {
		if (from[0] == '%' && from[1] == '%') {
			decode_suffix(from + 2, entry);
			break;
		}
		int escaped = percent_byte(from, strnlen(from, 3));

		*to++ = (char)(escaped < 0 ? *from : escaped);
		from += escaped < 0 ? 1 : 3;
	}
	*to = '\0';
}

static bool decode_stored(char *name, unsigned long mode, struct entry *entry)
{
	entry->kind = mode == GIT_DIR ? ENTRY_DIR : mode == GIT_LINK ? ENTRY_LINK : ENTRY_FILE;
	entry->mode = usual_mode((unsigned)mode);
	decode_name(name, entry);
	return true;
}

/* Its name could lead a restore out of its directory. */
static bool is_stray(const char *name)
{
	return !*name || strchr(name, '/') || strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
}

/* The reader is over a copy that ends in a NUL, and which `interpret` may rewrite. */
static bool read_line(struct reader *r, tree_line_fn *interpret, struct entry *entry)
{
	char *name, *text = (char *)reader_take(r, strlen((const char *)r->at) + 1);
	const uint8_t *oid = reader_take(r, OID_BYTES);

	if (r->bad)
		return false;
	unsigned long mode = strtoul(text, &name, 8);

	entry->name = name + 1;
	memcpy(entry->oid.id, oid, OID_BYTES);
	return *name == ' ' && interpret(name + 1, mode, entry) && !is_stray(entry->name);
}

bool tree_parse(const void *bytes, size_t size, tree_line_fn *interpret, struct listing *out)
{
	size_t most = size / (OID_BYTES + 1) + 1;
	struct entry *entries = xcalloc(most, sizeof *entries);
	const struct entry **items = xcalloc(most, sizeof(void *));
	uint8_t *copy = memcpy(xcalloc(size + 1, 1), bytes, size);
	struct reader r = { .at = copy, .left = size };

	*out = (struct listing){ .items = items, .owned = { entries, items, copy } };
	for (; r.left; out->count++) {
		items[out->count] = &entries[out->count];
		if (!read_line(&r, interpret, &entries[out->count]))
			return false;
	}
	qsort(items, out->count, sizeof(void *), by_name);
	for (size_t i = 1; i < out->count; i++)
		if (by_name(&items[i - 1], &items[i]) == 0)
			return false;
	return true;
}

int tree_decode(const void *bytes, size_t size, struct listing *out, struct err *e)
{
	return tree_parse(bytes, size, decode_stored, out)
		       ? 0
		       : err_set(e, 0, "a directory in the checkpoint store is damaged");
}

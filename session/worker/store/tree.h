/*
 * Directories as git trees. Git's format lacks modes, refuses names such as .git, and has no way
 * to say "here was something that is not stored". All three go into the entry's name: %XX escapes
 * a byte, a suffix %%0600 gives an unusual mode, and %%-large marks a path that was left out.
 */
#pragma once

#include "base/buf.h"
#include "session/worker/store/object.h"

enum entry_kind { ENTRY_NONE, ENTRY_FILE, ENTRY_LINK, ENTRY_DIR, ENTRY_OUT };

/* Why a path is left out. */
enum out_reason {
	OUT_CACHE,
	OUT_LARGE,
	OUT_SKIPPED,
	OUT_DATABASE,
	OUT_SPECIAL,
	OUT_UNREADABLE,
	OUT_MOUNT,
	OUT_DEEP,
	OUT_BUSY,
	OUT_REASONS
};
const char *out_reason_word(unsigned reason);

enum { TREE_DEPTH_MAX = 512 };

struct entry {
	const char *name;
	git_oid oid;   /* Zero for ENTRY_OUT. */
	uint16_t mode; /* Permission bits; for ENTRY_OUT, the reason; for a link, 0. */
	uint8_t kind;
	bool live; /* It is the first member of a node of the file index. */
};

/* Whether the two hold the same, whatever their names. These accept NULL for nothing. */
bool entry_same(const struct entry *a, const struct entry *b);
bool entry_is(const struct entry *entry, enum entry_kind kind);
bool entry_is_blob(const struct entry *entry);

/* The mode as git has it: 0100644, 0100755, 0120000 or 040000. */
unsigned entry_git_mode(const struct entry *entry);

/* A directory's entries, sorted by name. */
struct listing {
	const struct entry *const *items;
	size_t count;
	void *owned[3];
};
void listing_free(struct listing *l);
#define AUTO_LISTING __attribute__((cleanup(listing_free)))

const struct entry *listing_find(const struct listing *l, const char *name);

void tree_encode(const struct listing *l, struct buf *out);
int tree_decode(const void *bytes, size_t size, struct listing *out, struct err *e);

/*
 * Reads any git tree. `interpret` sets an entry's kind and mode, may shorten its name, and returns
 * whether it is allowed. Free `out` after a failure too.
 */
typedef bool tree_line_fn(char *name, unsigned long mode, struct entry *entry);
bool tree_parse(const void *bytes, size_t size, tree_line_fn *interpret, struct listing *out);

/* What the entries of left-out paths point to: the empty blob. */
git_oid tree_filler(void);

#include "session/worker/review/git_rules.h"

#include <string.h>
#include <zlib.h>

#include "base/mem.h"
#include "session/policy/gitindex.h"

enum { RULES_BYTES_MAX = 256 << 10, INDEX_BYTES_MAX = 256 << 20, INDEXES_KEPT = 8 };

#define GENERATED "linguist-generated"

struct rules_dir {
	struct listing listing;
	struct patterns ignores, generated;
	size_t root;   /* The depth of the repository that it is in. */
	bool ignored;  /* It is, or a directory above it. */
	bool doubtful; /* Some of its rules, or of those above, could not be read. */
	bool submodule;

	/* In a repository's root. */
	struct entry_ref git, index;
};

/* An index's paths, as sorted checksums. A collision only keeps a file from being folded. */
struct tracked {
	uint32_t *sums;
	size_t count, room;
	bool whole;
};

static int read_file(const struct git_rules *r, const struct entry *file, struct buf *out)
{
	struct err e = { 0 };

	return r->odb ? odb_read(r->odb, &file->oid, GIT_OBJECT_BLOB, RULES_BYTES_MAX, out, &e)
		      : tree_view_read(r->view, file, RULES_BYTES_MAX, out, &e);
}

static int read_directory(const struct git_rules *r, const struct entry *dir, struct listing *out)
{
	struct err e = { 0 };

	return r->odb ? odb_list(r->odb, dir, out, &e) : tree_view_list(r->view, dir, out, &e);
}

/* git follows no link to a file of rules. */
static void read_rules(const struct git_rules *r, struct rules_dir *d, const struct entry *file,
		       bool ignores)
{
	AUTO_BUF struct buf text = { 0 };

	if (!file || entry_is(file, ENTRY_LINK) || entry_is(file, ENTRY_DIR))
		return;
	d->doubtful |=
		entry_is(file, ENTRY_OUT) || read_file(r, file, &text) < 0 ||
		memchr(buf_text(&text), '\0', text.len) ||
		!(ignores ? patterns_read_ignores(&d->ignores, buf_text(&text))
			  : patterns_read_attribute(&d->generated, buf_text(&text), GENERATED));
}

static struct entry_ref find_in_git(const struct git_rules *r, struct rules_dir *d,
				    const char *path)
{
	struct entry_ref found;

	if (tree_view_find(r->view, entry_ref_get(&d->git), path, &found, &(struct err){ 0 }) == 0)
		return found;
	d->doubtful = true;
	return (struct entry_ref){ 0 };
}

/* The later of two patterns wins, so they are read from the weakest source to the strongest. */
static void read_root(const struct git_rules *r, struct rules_dir *d)
{
	struct entry_ref exclude = find_in_git(r, d, "info/exclude");

	d->index = find_in_git(r, d, "index");
	d->doubtful |= r->excludes && !patterns_read_ignores(&d->ignores, r->excludes);
	read_rules(r, d, entry_ref_get(&exclude), true);
}

static bool is_ignored(const struct git_rules *r, size_t depth, bool is_dir)
{
	const struct rules_dir *parent = &r->dirs[depth - 1];
	enum pattern_answer answer = parent->ignored ? PATTERN_YES : PATTERN_SILENT;

	for (size_t i = depth; !answer && i-- > parent->root;)
		answer = patterns_match(&r->dirs[i].ignores, r->names.items + i, depth - i, is_dir);
	return answer == PATTERN_YES;
}

static void push(struct git_rules *r)
{
	r->dirs = xgrow(r->dirs, &r->room, r->depth, sizeof *r->dirs);

	size_t depth = r->depth;
	struct rules_dir *d = &r->dirs[depth];
	const struct entry *entry =
		depth ? listing_find(&d[-1].listing, r->names.items[depth - 1]) : r->top;

	*d = (struct rules_dir){ 0 };
	d->doubtful = read_directory(r, entry, &d->listing) < 0;
	d->submodule = r->odb && depth && (d[-1].submodule || entry_is(entry, ENTRY_OUT));
	d->git = entry_ref_of(r->odb ? NULL : listing_find(&d->listing, ".git"));
	if (!depth || entry_ref_get(&d->git)) {
		d->root = depth;
		read_root(r, d);
	} else {
		d->root = d[-1].root;
		d->doubtful |= d[-1].doubtful;
		d->ignored = is_ignored(r, depth, true);
	}
	if (!d->ignored)
		read_rules(r, d, listing_find(&d->listing, ".gitignore"), true);
	read_rules(r, d, listing_find(&d->listing, ".gitattributes"), false);
	r->depth++;
}

static void pop(struct git_rules *r)
{
	struct rules_dir *d = &r->dirs[--r->depth];

	listing_free(&d->listing);
	patterns_free(&d->ignores);
	patterns_free(&d->generated);
}

/* Returns the directory that holds the path. */
static struct rules_dir *go_to(struct git_rules *r, const char *path)
{
	struct strv names = { 0 };
	size_t kept = 1;

	strv_split(&names, path, "/");
	if (!names.count)
		strv_add(&names, "");
	while (kept < r->depth && kept < names.count &&
	       strcmp(names.items[kept - 1], r->names.items[kept - 1]) == 0)
		kept++;
	while (r->depth > kept)
		pop(r);
	strv_free(&r->names);
	r->names = names;
	while (r->depth < names.count)
		push(r);
	return &r->dirs[r->depth - 1];
}

bool git_rules_ignored(struct git_rules *r, const char *path)
{
	return !go_to(r, path)->doubtful && is_ignored(r, r->depth, false);
}

enum pattern_answer git_rules_generated(struct git_rules *r, const char *path)
{
	const struct rules_dir *d = go_to(r, path);
	enum pattern_answer answer = d->doubtful ? PATTERN_NO : PATTERN_SILENT;

	for (size_t i = r->depth; !answer && i-- > d->root;)
		answer = patterns_match(&r->dirs[i].generated, r->names.items + i, r->depth - i,
					false);
	return answer;
}

bool git_rules_in_submodule(struct git_rules *r, const char *path)
{
	return go_to(r, path)->submodule;
}

bool git_rules_exists(struct git_rules *r, const char *path)
{
	const struct rules_dir *d = go_to(r, path);

	return listing_find(&d->listing, r->names.items[r->depth - 1]) != NULL;
}

static uint32_t sum_of(const char *path)
{
	return (uint32_t)crc32_z(0, (const uint8_t *)path, strlen(path));
}

static int compare_sums(const void *a, const void *b)
{
	uint32_t x = *(const uint32_t *)a, y = *(const uint32_t *)b;

	return (x > y) - (x < y);
}

static void add_tracked(void *arg, const char *path)
{
	struct tracked *t = arg;

	t->sums = xgrow(t->sums, &t->room, t->count, sizeof *t->sums);
	t->sums[t->count++] = sum_of(path);
}

static void drop_tracked(void *t)
{
	free(((struct tracked *)t)->sums);
	free(t);
}

static const struct tracked *tracked_by(struct git_rules *r, const struct entry *index)
{
	struct oid_text key = oid_show(&index->oid);
	struct tracked *t = dict_value(r->indexes, key.text);
	AUTO_BUF struct buf bytes = { 0 };

	if (t)
		return t;
	t = xcalloc(1, sizeof *t);
	t->whole =
		tree_view_read(r->view, index, INDEX_BYTES_MAX, &bytes, &(struct err){ 0 }) == 0 &&
		gitindex_paths(&bytes, add_tracked, t);
	if (t->count)
		qsort(t->sums, t->count, sizeof *t->sums, compare_sums);
	if (r->indexes->count == INDEXES_KEPT)
		dict_free(r->indexes);
	dict_put(r->indexes, key.text, t, drop_tracked);
	return t;
}

enum pattern_answer git_rules_tracked(struct git_rules *r, const char *path)
{
	size_t depth = go_to(r, path)->root;
	const struct rules_dir *root = &r->dirs[depth];
	const struct entry *index = entry_ref_get(&root->index);

	/* A repository has no index until something is added. */
	if (!index && entry_is(entry_ref_get(&root->git), ENTRY_DIR) && !root->doubtful)
		return PATTERN_NO;

	const struct tracked *t = entry_is(index, ENTRY_FILE) ? tracked_by(r, index) : NULL;

	for (size_t i = 0; i < depth; i++)
		path += strspn(path, "/") + strlen(r->names.items[i]);

	uint32_t sum = sum_of(path + strspn(path, "/"));

	if (t && t->count && bsearch(&sum, t->sums, t->count, sizeof sum, compare_sums))
		return PATTERN_YES;
	return t && t->whole ? PATTERN_NO : PATTERN_SILENT;
}

void git_rules_free(struct git_rules *r)
{
	while (r->depth)
		pop(r);
	free(mem_take(&r->dirs));
	r->room = 0;
	strv_free(&r->names);
}

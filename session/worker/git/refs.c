#include "session/worker/git/refs.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/gitconfig.h"
#include "base/mem.h"
#include "base/reader.h"
#include "base/text.h"
#include "session/worker/restore/reftable.h"

enum {
	SMALL_MAX = 8192,
	LARGE_MAX = 64 << 20,
	LOG_TAIL = 256 << 10,
	NAME_LONGEST = 255,
	BRANCHES_MAX = 2000,
	LOOSE_MAX = 4 * BRANCHES_MAX,
	HOPS_MAX = 5, /* As git's own. */
};

/* A file's text without the space around it, or "" if it cannot be had. */
static char *read_text(int dir, const char *path, size_t max)
{
	AUTO_BUF struct buf text = { 0 };

	if (file_read_beneath(dir, path, max, &text, &(struct err){ 0 }) < 0 || !text.len)
		return xstrdup("");
	return xstrdup(text_trim(text.data));
}

/* False if the refs are files. */
static bool read_stack(int dir, struct reftable *out)
{
	AUTO_FREE char *list = read_text(dir, "reftable/tables.list", SMALL_MAX);
	AUTO_STRV struct strv names = { 0 };

	strv_split(&names, list, "\n");
	for (size_t i = 0; i < names.count; i++) {
		AUTO_FREE char *path = xasprintf("reftable/%s", names.items[i]);
		AUTO_BUF struct buf table = { 0 };

		if (file_read_beneath(dir, path, LARGE_MAX, &table, &(struct err){ 0 }) < 0 ||
		    !reftable_read(out, table.data, table.len)) {
			reftable_free(out);
			break;
		}
		out->memory += table.len;
	}
	reftable_settle(out);
	return names.count > 0;
}

/* Calls `each` with every line's name and id. */
static void read_packed(int dir, void (*each)(void *arg, const char *name, const char *id),
			void *arg)
{
	AUTO_FREE char *text = read_text(dir, "packed-refs", LARGE_MAX);

	for (char *rest = text, *name; (name = strsep(&rest, "\n"));) {
		const char *id = strsep(&name, " ");

		if (name)
			each(arg, name, id);
	}
}

struct search {
	const char *name;
	char *found;
};

static void match(void *arg, const char *name, const char *id)
{
	struct search *s = arg;

	if (!s->found && strcmp(name, s->name) == 0)
		s->found = xstrdup(id);
}

/* An id, "ref: NAME", or "" for none. */
static char *read_ref(int dir, const char *name)
{
	AUTO_REFTABLE struct reftable stack = { 0 };
	struct search search = { .name = name };

	if (read_stack(dir, &stack)) {
		const struct reftable_record *ref = reftable_find(&stack, name);

		return ref ? reftable_show(&stack, ref) : xstrdup("");
	}
	AUTO_FREE char *loose = read_text(dir, name, SMALL_MAX);

	if (!*loose)
		read_packed(dir, match, &search);
	return search.found ? search.found : mem_take(&loose);
}

static bool is_id(const char *text)
{
	size_t digits = strspn(text, "0123456789abcdef");

	return !text[digits] && (digits == OID_DIGITS || digits == 64);
}

bool refs_head(const struct refs *r, struct head *out)
{
	AUTO_FREE char *value = read_ref(r->own, "HEAD");

	*out = (struct head){ 0 };
	for (int hop = 0; hop < HOPS_MAX && text_starts(value, "ref:"); hop++) {
		AUTO_FREE char *pointer = value;
		const char *name = text_trim(pointer + strlen("ref:"));

		text_copy(out->branch, sizeof out->branch, refs_short(name));
		value = read_ref(r->common, name);
	}
	if (is_id(value))
		text_copy(out->id, sizeof out->id, value);
	return *out->branch || *out->id;
}

/* Beyond the limit, only what may be a default branch is taken. */
static void add_branch(void *branches, const char *name, const char *value)
{
	size_t count = json_object_size(branches);
	bool usual =
		text_ends(name, "/main") || text_ends(name, "/master") || text_ends(name, "/HEAD");

	if ((!text_starts(name, REFS_HEADS) && !text_starts(name, REFS_REMOTES)) ||
	    strlen(name) > NAME_LONGEST || strlen(value) > NAME_LONGEST)
		return;
	AUTO_JSON json_t *key = js_text(name);

	if (count < BRANCHES_MAX + (usual ? 100 : 0) ||
	    json_object_get(branches, json_string_value(key)))
		js_set_text(branches, json_string_value(key), value);
}

static void add_loose(int dir, json_t *branches)
{
	AUTO_STRV struct strv paths = { 0 };

	strv_split(&paths, "refs/heads refs/remotes", " ");
	for (size_t i = 0; i < paths.count; i++) {
		AUTO_FD int folder =
			file_open_beneath(dir, paths.items[i], O_RDONLY | O_DIRECTORY, 0);
		AUTO_FREE char *value =
			folder < 0 ? read_text(dir, paths.items[i], SMALL_MAX) : NULL;
		AUTO_STRV struct strv names = { 0 };

		if (value && *value && !text_ends(paths.items[i], ".lock"))
			add_branch(branches, paths.items[i], value);
		if (folder >= 0)
			dir_list(folder, &names);
		for (size_t k = 0; k < names.count && paths.count < LOOSE_MAX; k++)
			strv_addf(&paths, "%s/%s", paths.items[i], names.items[k]);
	}
}

json_t *refs_branches(const struct refs *r)
{
	AUTO_REFTABLE struct reftable stack = { 0 };
	const struct reftable_records *all = &stack.sections[REFTABLE_REFS];
	json_t *branches = json_object();

	if (!read_stack(r->common, &stack)) {
		read_packed(r->common, add_branch, branches);
		add_loose(r->common, branches);
	}
	for (size_t i = 0; i < all->count; i++) {
		AUTO_FREE char *value = reftable_show(&stack, &all->items[i]);

		add_branch(branches, all->items[i].key, value);
	}
	return branches;
}

/* A line is "OLD NEW NAME <ADDRESS> SECONDS ZONE", a tab and a message. */
static void visited_by_file(int dir, int64_t since, struct oidset *out)
{
	AUTO_FD int fd = file_open_beneath(dir, "logs/HEAD", O_RDONLY, 0);
	AUTO_FREE char *tail = xcalloc(LOG_TAIL + 1, 1);
	off_t end = fd < 0 ? -1 : lseek(fd, 0, SEEK_END);

	if (end < 0 || pread(fd, tail, LOG_TAIL, MAX(end - LOG_TAIL, 0)) < 0)
		return;
	for (char *rest = tail, *line; (line = strsep(&rest, "\n"));) {
		const char *new = strchr(line, ' '), *time = strchr(line, '>');
		struct pack_entry commit = { 0 };

		if (new &&time &&
		    strtoll(time + 1, NULL, 10) >= since &&oid_parse(new + 1, &commit.oid))
			oidset_add(out, &commit);
	}
}

static uint64_t read_varint(struct reader *r)
{
	uint8_t byte = reader_u8(r);
	uint64_t number = byte & 0x7f;

	while (byte & 0x80) {
		byte = reader_u8(r);
		number = (number + 1) << 7 | (byte & 0x7f);
	}
	return number;
}

/* A record has the same fields. */
static void visited_by_record(const struct reftable_record *log, int64_t since, struct oidset *out)
{
	struct reader r = { .at = log->value, .left = log->value_size };
	struct pack_entry commit = { 0 };

	reader_take(&r, OID_BYTES);
	const uint8_t *new = reader_take(&r, OID_BYTES);

	reader_take(&r, read_varint(&r));
	reader_take(&r, read_varint(&r));
	if ((int64_t)read_varint(&r) < since || r.bad)
		return;
	memcpy(commit.oid.id, new, OID_BYTES);
	oidset_add(out, &commit);
}

void refs_visited(const struct refs *r, int64_t since_ms, struct oidset *out)
{
	AUTO_REFTABLE struct reftable stack = { 0 };
	const struct reftable_records *logs = &stack.sections[REFTABLE_LOGS];

	if (!read_stack(r->own, &stack))
		visited_by_file(r->own, since_ms / 1000, out);
	for (size_t i = 0; i < logs->count; i++)
		if (strcmp(logs->items[i].key, "HEAD") == 0)
			visited_by_record(&logs->items[i], since_ms / 1000, out);
}

struct tracking {
	const char *section;
	char remote[NAME_LONGEST + 1], merge[NAME_LONGEST + 1];
};

static void note_tracking(void *arg, const struct gitconfig_entry *entry)
{
	struct tracking *t = arg;

	if (!entry->value || !text_starts(entry->key, t->section))
		return;
	if (strcmp(entry->key + strlen(t->section), "remote") == 0)
		text_copy(t->remote, sizeof t->remote, entry->value);
	if (strcmp(entry->key + strlen(t->section), "merge") == 0)
		text_copy(t->merge, sizeof t->merge, entry->value);
}

char *refs_upstream(const struct refs *r, const char *branch)
{
	AUTO_FREE char *config = read_text(r->common, "config", GITCONFIG_SIZE_MAX);
	AUTO_FREE char *section = xasprintf("branch.%s.", branch);
	struct tracking t = { .section = section };

	gitconfig_parse_exact(config, strlen(config), note_tracking, &t);
	if (!*t.remote || !*t.merge)
		return NULL;
	return strcmp(t.remote, ".") == 0
		       ? xstrdup(t.merge)
		       : xasprintf(REFS_REMOTES "%s/%s", t.remote, refs_short(t.merge));
}

const char *refs_short(const char *name)
{
	return name + (text_starts(name, REFS_HEADS)     ? strlen(REFS_HEADS)
		       : text_starts(name, REFS_REMOTES) ? strlen(REFS_REMOTES)
							 : 0);
}

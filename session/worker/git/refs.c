#include "session/worker/git/refs.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/gitconfig.h"
#include "base/mem.h"
#include "base/reader.h"
#include "base/text.h"
#include "session/worker/git/dotgit.h"
#include "session/worker/restore/reftable.h"

enum {
	LOG_TAIL = 256 << 10,
	NAME_LONGEST = 255,
	BRANCHES_MAX = 2000,
	HOPS_MAX = 5, /* As git's own. */
};

static struct dotgit reader_of(int dir)
{
	return (struct dotgit){ .fd = fcntl(dir, F_DUPFD_CLOEXEC, 0), .own = "" };
}

/* An id, "ref: NAME", or "" for none. */
static char *read_ref(int dir, const char *name)
{
	AUTO_DOTGIT struct dotgit g = reader_of(dir);
	char *value = g.fd < 0 ? NULL : dotgit_ref(&g, "", name, &(struct err){ 0 });

	return value ? value : xstrdup("");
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

	if (*value && count < BRANCHES_MAX + (usual ? 100 : 0) &&
	    !json_object_get(branches, json_string_value(key)))
		js_set_text(branches, json_string_value(key), value);
}

json_t *refs_branches(const struct refs *r)
{
	static const char *const loose[] = { "refs/heads", "refs/remotes", NULL };
	AUTO_DOTGIT struct dotgit g = reader_of(r->common);
	json_t *branches = json_object();

	if (g.fd >= 0)
		dotgit_each(&g, loose, add_branch, branches, &(struct err){ 0 });
	return branches;
}

/* A line is "OLD NEW NAME <ADDRESS> SECONDS ZONE", a tab and a message. */
void refs_read_log(char *text, int64_t since, struct oidset *out)
{
	for (char *line; (line = strsep(&text, "\n"));) {
		const char *id = strchr(line, ' '), *when = strchr(line, '>');
		struct pack_entry commit = { 0 };

		if (id && when && strtoll(when + 1, NULL, 10) >= since &&
		    oid_parse(id + 1, &commit.oid))
			oidset_add(out, &commit);
	}
}

static void visited_by_file(int dir, int64_t since, struct oidset *out)
{
	AUTO_FD int fd = file_open_beneath(dir, "logs/HEAD", O_RDONLY, 0);
	AUTO_FREE char *tail = xcalloc(LOG_TAIL + 1, 1);
	off_t end = fd < 0 ? -1 : lseek(fd, 0, SEEK_END);

	if (end >= 0 && pread(fd, tail, LOG_TAIL, MAX(end - LOG_TAIL, 0)) >= 0)
		refs_read_log(tail, since, out);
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
void refs_read_log_record(const uint8_t *value, size_t size, int64_t since, struct oidset *out)
{
	struct reader r = { .at = value, .left = size };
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
	AUTO_DOTGIT struct dotgit g = reader_of(r->own);
	int stacked = g.fd < 0 ? -1 : dotgit_stack(&g, "", &stack, &(struct err){ 0 });

	if (!stacked)
		visited_by_file(r->own, since_ms / 1000, out);
	for (size_t i = 0; stacked > 0 && i < logs->count; i++)
		if (strcmp(logs->items[i].key, "HEAD") == 0)
			refs_read_log_record(logs->items[i].value, logs->items[i].value_size,
					     since_ms / 1000, out);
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
	AUTO_BUF struct buf config = { 0 };
	AUTO_FREE char *section = xasprintf("branch.%s.", branch);
	struct tracking t = { .section = section };

	if (file_read_beneath(r->common, "config", GITCONFIG_SIZE_MAX, &config,
			      &(struct err){ 0 }) < 0)
		return NULL;
	gitconfig_parse_exact(buf_text(&config), config.len, note_tracking, &t);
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

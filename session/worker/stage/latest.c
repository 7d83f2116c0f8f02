#include "session/worker/stage/latest.h"

#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "session/worker/index/lower_seed.h"
#include "session/worker/stage/borrow.h"
#include "session/worker/store/sealing.h"

enum { NOTE_VERSION = 1 };

static char *note_name(const struct file_index *tree)
{
	return xasprintf("latest-%s", tree->cache);
}

/* All that a layer depends on, besides the files. */
static json_t *rules_of(const struct file_index *tree)
{
	git_oid fingerprint = sealing_fingerprint(tree->store);
	struct stat top = { 0 };

	fstat(tree->dir, &top);
	return json_pack("[s o I I]", oid_show(&fingerprint).text, js_texts(tree->rules.own.items),
			 (json_int_t)top.st_dev, (json_int_t)top.st_ino);
}

json_t *latest_begin(const struct file_index *tree)
{
	return json_pack("{si sI sI so}", "version", NOTE_VERSION, "began", (json_int_t)clock_ms(),
			 "time", (json_int_t)clock_wall_ms(), "rules", rules_of(tree));
}

void latest_offer(json_t *note, const struct file_index *tree, int pool, const char *manifest,
		  const struct strv *copied)
{
	AUTO_FREE char *name = note_name(tree);

	js_set_text(note, "manifest", manifest);
	js_set_text(note, "tree", oid_show(&tree->top->entry.oid).text);
	js_set_text(note, "witness", tree->witness);
	json_object_set_new(note, "copied", js_texts(copied->items));
	js_save(pool, name, note, false, &(struct err){ 0 });
}

/* One clock starts again at each boot and the other can be set, so both have to agree. */
static bool is_usable(const json_t *note, const struct file_index *tree)
{
	const struct store *s = tree->store;
	int64_t began = js_int(note, "began", 0), time = js_int(note, "time", 0);
	AUTO_JSON json_t *rules = rules_of(tree);

	return began > s->opened_ms && began <= clock_ms() && time > s->opened_wall_ms &&
	       time <= clock_wall_ms() && json_equal(rules, json_object_get(note, "rules")) &&
	       faccessat(s->dir, js_str(note, "witness", ""), F_OK, 0) == 0;
}

static bool link_large(const struct store *s, const struct manifest *m, int pool, int lower)
{
	for (uint32_t i = 0; i < m->header->count; i++) {
		const struct manifest_entry *entry = &m->entries[i];
		AUTO_FREE char *name =
			entry->size > MANIFEST_BLOB_MAX ? manifest_large_name(entry) : NULL;

		if (name && borrow_blob(s, entry, lower, &(struct err){ 0 }) != 1 &&
		    linkat(pool, name, lower, name, 0) < 0)
			return false;
	}
	return true;
}

static void empty(int dir)
{
	AUTO_FD int fd = dir_open_beneath(dir, "");
	AUTO_STRV struct strv names = { 0 };

	dir_list(fd, &names);
	for (size_t i = 0; i < names.count; i++)
		unlinkat(dir, names.items[i], 0);
}

bool latest_take(struct file_index *tree, int pool, int lower, struct strv *copied)
{
	__attribute__((cleanup(manifest_close))) struct manifest m = { 0 };
	AUTO_FREE char *name = note_name(tree);
	struct err ignored = { 0 };
	AUTO_JSON json_t *note = js_load(pool, name, NOTE_VERSION, &ignored);
	git_oid root;

	if (!note || !is_usable(note, tree) || !oid_parse(js_str(note, "tree", NULL), &root))
		return false;
	if (linkat(pool, js_str(note, "manifest", ""), lower, MANIFEST_FILE, 0) < 0 ||
	    manifest_open(&m, lower, &ignored) < 0 || !link_large(tree->store, &m, pool, lower) ||
	    fsync(lower) < 0) {
		empty(lower);
		return false;
	}
	lower_seed_from(tree, &m);
	tree->top->entry.oid = root;
	js_to_strv(json_object_get(note, "copied"), copied);
	return true;
}

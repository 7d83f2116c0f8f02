#include "session/worker/store/repack.h"

#include <string.h>

#include "base/fd.h"
#include "base/mem.h"
#include "session/worker/store/history.h"

enum { PACKS_MAX = 24 };

static int by_offset(const void *a, const void *b)
{
	uint64_t x = ((const struct pack_entry *)a)->offset,
		 y = ((const struct pack_entry *)b)->offset;

	return (x > y) - (x < y);
}

static int by_size(const void *a, const void *b)
{
	uint64_t x = ((const struct pack *)a)->size, y = ((const struct pack *)b)->size;

	return (x > y) - (x < y);
}

/* Copies a pack's objects to the store's writer: those in `wanted`, or with NULL all. */
static int copy_pack(struct store *s, const struct pack *p, const struct oidset *wanted,
		     struct err *e)
{
	AUTO_FREE struct pack_entry *objects = xcalloc((size_t)p->count + 1, sizeof *objects);

	for (uint32_t i = 0; i < p->count; i++)
		objects[i] = pack_at(p, i);
	qsort(objects, p->count, sizeof *objects, by_offset);
	objects[p->count].offset = p->size - OID_BYTES;
	for (uint32_t i = 0; i < p->count; i++) {
		struct pack_object object;

		if (wanted && !oidset_has(wanted, &objects[i].oid))
			continue;
		if (pack_describe(p, objects[i].offset, &object, e) < 0)
			return -1;
		if (object.type > GIT_OBJECT_TAG)
			return err_set(e, 0,
				       "%s has deltas; run `git -C %s repack -adf` to undo them",
				       p->name, s->path);
		if (pack_writer_copy(s->writer, p, &objects[i],
				     objects[i + 1].offset - objects[i].offset, e) < 0)
			return -1;
	}
	return 0;
}

/* Puts what was copied in place of the packs that it came from. */
static int replace(struct store *s, const struct strv *old, struct err *e)
{
	AUTO_FREE char *name = NULL;
	int result = pack_writer_finish(s->writer, true, &name, e);

	pack_writer_free(s->writer);
	s->writer = pack_writer_new(s->scratch, s->pack_dir);
	if (result < 0)
		return -1;
	for (size_t i = 0; i < old->count; i++)
		if (!name || strcmp(name, old->items[i]) != 0)
			store_remove_pack(s, old->items[i]);
	return store_reload(s, e);
}

int repack_small(struct store *s, struct err *e)
{
	AUTO_STRV struct strv old = { 0 };
	uint64_t total = 0;

	if (s->pack_count <= PACKS_MAX)
		return 0;
	/* A pack joins only a merge of about its own size, so no byte is copied often. */
	qsort(s->packs, s->pack_count, sizeof *s->packs, by_size);
	for (size_t i = 0; i < s->pack_count; i++) {
		if (i >= PACKS_MAX / 2 && s->packs[i].size > total)
			break;
		if (copy_pack(s, &s->packs[i], NULL, e) < 0)
			return -1;
		strv_add(&old, s->packs[i].name);
		total += s->packs[i].size;
	}
	return replace(s, &old, e);
}

static bool mark(struct oidset *live, git_oid oid)
{
	return oidset_add(live, &(struct pack_entry){ .oid = oid });
}

static int mark_tree(struct store *s, const git_oid *oid, struct oidset *live, struct err *e)
{
	AUTO_LISTING struct listing l = { 0 };

	if (!mark(live, *oid))
		return 0;
	if (store_read_tree(s, oid, &l, e) < 0)
		return -1;
	for (size_t i = 0; i < l.count; i++) {
		if (entry_is_blob(l.items[i]))
			mark(live, l.items[i]->oid);
		else if (l.items[i]->kind == ENTRY_DIR &&
			 mark_tree(s, &l.items[i]->oid, live, e) < 0)
			return -1;
	}
	return 0;
}

static int mark_session(void *live, struct history *h, struct err *e)
{
	json_t *record;
	size_t i;

	if (h->unreadable)
		return err_set(e, 0,
			       "a checkpoint of %s cannot be read, so nothing was pruned; "
			       "`bellglass rm` removes its session",
			       h->key);
	json_array_foreach (h->records, i, record) {
		struct entry root = history_root(record);
		git_oid commit;

		if (oid_parse(js_str(record, "commit", NULL), &commit))
			mark(live, commit);
		mark(live, tree_filler());
		if (mark_tree(h->store, &root.oid, live, e) < 0)
			return -1;
	}
	return 0;
}

static bool has_garbage(const struct pack *p, const struct oidset *live)
{
	for (uint32_t i = 0; i < p->count; i++) {
		struct pack_entry object = pack_at(p, i);

		if (!oidset_has(live, &object.oid))
			return true;
	}
	return false;
}

int repack_prune(struct store *s, struct err *e)
{
	AUTO_STRV struct strv old = { 0 };
	AUTO_OIDSET struct oidset live = { 0 };

	if (faccessat(s->dir, "packed-refs", F_OK, 0) == 0)
		return err_set(e, 0, "git has packed the refs of %s, so nothing was pruned",
			       s->path);
	if (history_each(s, mark_session, &live, e) < 0)
		return -1;
	for (size_t i = 0; i < s->pack_count; i++) {
		if (!has_garbage(&s->packs[i], &live))
			continue;
		if (copy_pack(s, &s->packs[i], &live, e) < 0)
			return -1;
		strv_add(&old, s->packs[i].name);
	}
	if (!live.count)
		store_drop_stat_caches(s);
	return replace(s, &old, e);
}

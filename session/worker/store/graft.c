#include "session/worker/store/graft.h"

#include <string.h>

#include "base/mem.h"

enum { NEW_FOLDER_MODE = 0755 };

void graft_free(struct graft *top)
{
	dict_free(&top->below);
}

static void drop(void *graft)
{
	graft_free(graft);
	free(graft);
}

void graft_add(struct graft *top, const char *path, const struct entry *entry)
{
	AUTO_STRV struct strv parts = { 0 };

	strv_split(&parts, path, "/");
	for (size_t i = 0; i < parts.count; i++) {
		if (!dict_get(&top->below, parts.items[i]))
			dict_put(&top->below, parts.items[i], xcalloc(1, sizeof *top), drop);
		top = dict_value(&top->below, parts.items[i]);
	}
	top->given = true;
	top->entry = *entry;
}

static int by_name(const void *a, const void *b)
{
	return strcmp((*(const struct entry *const *)a)->name,
		      (*(const struct entry *const *)b)->name);
}

int graft_store(const struct graft *top, struct store *s, const struct entry *base,
		struct entry *out, struct err *e)
{
	AUTO_LISTING struct listing old = { 0 };

	*out = top->given ? top->entry : base ? *base : (struct entry){ 0 };
	if (!top->below.count)
		return 0;
	if (out->kind == ENTRY_DIR && store_read_tree(s, &out->oid, &old, e) < 0)
		return -1;

	AUTO_FREE struct entry *made = xcalloc(top->below.count, sizeof *made);
	AUTO_FREE const struct entry **items =
		xcalloc(old.count + top->below.count, sizeof(const struct entry *));
	size_t count = 0;

	DICT_FOREACH (below, &top->below) {
		if (graft_store(below->value, s, listing_find(&old, below->key), &made[count], e) <
		    0)
			return -1;
		made[count].name = below->key;
		items[count] = &made[count];
		count += made[count].kind != ENTRY_NONE;
	}
	if (!count && out->kind != ENTRY_DIR)
		return 0;
	for (size_t i = 0; i < old.count; i++)
		if (!dict_get(&top->below, old.items[i]->name))
			items[count++] = old.items[i];
	qsort(items, count, sizeof(const struct entry *), by_name);
	if (out->kind != ENTRY_DIR)
		*out = (struct entry){ .kind = ENTRY_DIR, .mode = NEW_FOLDER_MODE };
	return store_put_tree(s, (struct listing){ .items = items, .count = count }, &out->oid, e);
}

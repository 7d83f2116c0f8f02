#include "session/worker/git/leaks.h"

#include <fcntl.h>
#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "session/guard/masks/mask_pairs.h"
#include "session/worker/store/sealing.h"

enum {
	LEAKS_MAX = 20000,
	DISTINCT_MIN = 8, /* Anything shorter may be in another file by chance. */
};

struct finding {
	struct leaks *leaks;
	const struct tree_view *view;
	struct mask_pairs_reader reader;
};

static void add(void *arg, const char *path, const struct mask_pair *pair)
{
	struct leaks *l = arg;

	if (!pair->size)
		return;
	l->items = xgrow(l->items, &l->room, l->count, sizeof *l->items);
	l->items[l->count++] =
		(struct leak){ xstrdup(path), xstrdup(*pair->name ? pair->name : "a secret"),
			       pair->value ? xmemdup(pair->value, pair->size) : NULL,
			       xmemdup(pair->placeholder, pair->size), pair->size };
}

static int enter(void *arg, const struct pair *p, struct err *e)
{
	struct finding *f = arg;
	AUTO_BUF struct buf bytes = { 0 };

	if (!entry_is(p->after, ENTRY_FILE))
		return entry_is(p->after, ENTRY_DIR) ? TREE_VIEW_DESCEND : TREE_VIEW_SKIP;
	if ((sealing_is_sealed(f->view->store, &p->after->oid) ||
	     mask_config_formats(f->reader.config, p->path)) &&
	    tree_view_read(f->view, p->after, MASK_SIZE_MAX, &bytes, e) == 0)
		mask_pairs_read(&f->reader, p->path, &bytes);
	if (f->leaks->count > LEAKS_MAX)
		return err_set(e, 0, "the workspace has too many secrets to be checked; use git");
	return TREE_VIEW_SKIP;
}

int leaks_find(struct leaks *l, const struct tree_view *v, const struct entry *first,
	       const json_t *placeholders, struct err *e)
{
	const struct sealing_config *config = sealing_config(v->store);
	const struct entry *live = &v->file_index->top->entry;
	__attribute__((cleanup(marks_close))) struct marks marks = { .fd = -1 };
	struct finding f = { l, v, { &config->masks, config->marks_key, &marks, add, l } };
	struct comparison walk = { .enter = enter, .arg = &f };

	if (marks_open(&marks, config->marks, O_RDONLY, config->marks_key, e) < 0)
		return -1;
	for (size_t i = 0; i < json_array_size(placeholders); i++) {
		const json_t *item = json_array_get(placeholders, i);
		const char *text = js_str(item, "placeholder", "");

		add(l, "",
		    &(struct mask_pair){ js_str(item, "name", ""), NULL, text, strlen(text) });
	}
	if (tree_view_compare(v, NULL, live, NULL, &walk, e) < 0)
		return -1;
	return tree_view_compare(v, live, first, NULL, &walk, e);
}

void leaks_free(struct leaks *l)
{
	for (struct leak *at = l->items; at < l->items + l->count; at++) {
		if (at->value)
			explicit_bzero(at->value, at->size);
		free(at->path);
		free(at->name);
		free(at->value);
		free(at->placeholder);
	}
	free(l->items);
}

static bool gains(const struct buf *old, const struct buf *new, const char *bytes, size_t size)
{
	return memmem(buf_text(new), new->len, bytes, size) &&
	       !memmem(buf_text(old), old->len, bytes, size);
}

int leaks_check_placeholders(const struct leaks *l, const char *path, const struct buf *old,
			     const struct buf *new, struct err *e)
{
	for (const struct leak *at = l->items; at < l->items + l->count; at++)
		if ((at->size >= DISTINCT_MIN || (*at->path && text_ends(path, at->path))) &&
		    gains(old, new, at->placeholder, at->size))
			return err_set(e, 0, "%s has the placeholder of %s, not its value", path,
				       at->name);
	if (mask_has_filler(buf_text(new), new->len) && !mask_has_filler(buf_text(old), old->len))
		return err_set(e, 0, "%s has the placeholder of a whole file", path);
	return 0;
}

int leaks_check_values(const struct leaks *l, const char *path, const struct buf *old,
		       const struct buf *new, struct err *e)
{
	for (const struct leak *at = l->items; at < l->items + l->count; at++)
		if (at->value && strcmp(path, at->path) == 0 &&
		    gains(old, new, at->value, at->size))
			return err_set(e, 0,
				       "%s has %s, which the agent could read once git has it; if "
				       "you mean to commit it, use git",
				       path, at->name);
	return 0;
}

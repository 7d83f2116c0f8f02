/*
 * The guard's half of the git filter. It puts a real value back only if a blob that the filter sent
 * has it, so the answer holds nothing that the sandbox did not have.
 */
#include <string.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/paths_below.h"
#include "session/guard/masks/private.h"

struct cleaning {
	struct masks *masks;
	struct buf content;
	struct mask_merge merge;
	bool *committed; /* For each swap. */
};

static void match_span(struct cleaning *c, const struct masked *blob, const struct mask_span *p)
{
	for (size_t i = 0; i < c->merge.swap_count; i++) {
		const struct mask_known *k = c->merge.swaps[i].known;

		c->committed[i] |= k->size == p->to - p->from &&
				   memcmp(k->value, blob->bytes + p->from, k->size) == 0;
	}
}

static void match_blob(struct cleaning *c, struct bytes bytes)
{
	AUTO_MASKED struct masked blob = { .bytes = xmemdup(bytes.data, bytes.size),
					   .size = bytes.size };

	masked_scan(c->masks, &blob, c->merge.formats);
	for (size_t i = 0; i < blob.found.span_count; i++)
		if (masks_may_guess(c->masks, &blob, blob.found.spans[i].value))
			match_span(c, &blob, &blob.found.spans[i]);
	context_busy(c->masks->context);
}

/* Takes out again what no blob had, and names the first such value. */
static void withhold(struct cleaning *c, struct buf *missing)
{
	for (size_t i = 0; i < c->merge.swap_count; i++) {
		const struct mask_swap *swap = &c->merge.swaps[i];

		if (!swap->made || c->committed[i])
			continue;
		memcpy(c->content.data + swap->at, swap->known->placeholder, swap->known->size);

		const char *name =
			c->merge.found.values[mask_span_at(&c->merge.found, swap->at)->value].name;

		if (!missing->len)
			buf_puts(missing, *name ? name : "a secret");
	}
}

/* The real file says how to read it. With synced copies it may not be there yet. */
static void clean(struct cleaning *c, const struct filter_question *q, struct buf *missing)
{
	const char *path = q->path;
	struct masks *m = c->masks;
	const char *below = paths_below(path, m->context->target);
	struct file_ref file = { .fd = -1 };
	AUTO_FD int fd = below ? masks_find(m, below, &file) : -1;
	AUTO_MASKED struct masked real = { .file = &file };
	AUTO_FREE struct mask_known *known = NULL;

	if (masks_skip(m, below) || (fd >= 0 && masked_load(m, &file, &real)))
		return;
	c->merge.formats = real.formats | mask_formats_by_name(path) | masks_named(m, below);
	if (!real.formats)
		c->merge.formats |= masks_remembered(m, &file) | MASK_KEYS;
	masks_merge(m, &real, &c->merge, c->content.data, c->content.len, &known);
	c->committed = xcalloc(c->merge.swap_count + 1, sizeof *c->committed);
	for (size_t i = 0; i < q->blob_count && c->merge.swap_count; i++)
		if (q->blobs[i].content.size)
			match_blob(c, q->blobs[i].content);
	withhold(c, missing);
}

/* The placeholder of a guess would tell whether it is right, so guesses are counted here too. */
static void hide(struct cleaning *c, const char *path)
{
	unsigned formats = mask_formats_by_name(path);
	AUTO_MASKED struct masked f = { .bytes = c->content.data,
					.size = c->content.len,
					.borrowed = true };

	masked_scan(c->masks, &f,
		    formats                 ? formats
		    : mask_is_example(path) ? MASK_KEYS
					    : MASK_SETTINGS);
	for (size_t i = 0; i < f.found.span_count; i++) {
		const struct mask_span *p = &f.found.spans[i];

		if (!masks_may_guess(c->masks, &f, p->value))
			memset(f.bytes + p->from, '*', p->to - p->from);
		else if (f.states[p->value].hidden && !masked_is_stand_in(c->masks, &f, p->value))
			masked_placeholder(&f, i, f.bytes + p->from);
	}
}

void masks_clean(struct masks *m, const struct message *call)
{
	const struct filter_question *q = call->body;
	AUTO_BUF struct buf missing = { 0 };
	struct cleaning c = { .masks = m };

	buf_add(&c.content, q->content.data, q->content.size);
	marks_refresh(&m->marks);
	if (c.content.len && q->hide)
		hide(&c, q->path);
	else if (c.content.len)
		clean(&c, q, &missing);
	channel_reply(m->context->channel, call->call,
		      MESSAGE(filter_answer, missing.data, { c.content.data, c.content.len }));
	buf_free(&c.content);
	mask_merge_free(&c.merge);
	free(c.committed);
}

#include "session/worker/transfer/stand_ins.h"

#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "session/guard/masks/mask_spans.h"
#include "session/worker/transfer/rebase.h"

enum { TELLING_MIN = 6 }; /* A shorter placeholder could be there by chance. */

unsigned stand_ins_read(const struct transfer *c, const git_oid *tree, const char *path,
			struct buf *out)
{
	AUTO_GIT(git_tree) *top = NULL;
	AUTO_GIT(git_tree_entry) *entry = NULL;
	AUTO_GIT(git_blob) *blob = NULL;

	buf_resize(out, out->len);
	if (git_tree_lookup(&top, c->quarantine.repo, tree) ||
	    git_tree_entry_bypath(&entry, top, path))
		return 0;
	if (git_tree_entry_type(entry) == GIT_OBJECT_BLOB &&
	    git_blob_lookup(&blob, c->quarantine.repo, git_tree_entry_id(entry)) == 0)
		buf_add(out, git_blob_rawcontent(blob), git_blob_rawsize(blob));
	return git_tree_entry_filemode(entry);
}

static void find(const struct transfer *c, const char *path, const struct buf *bytes,
		 struct mask_found *out)
{
	const struct mask_config *config = &c->sealing->masks;
	struct mask_policy policy = mask_config_policy(config);

	if (bytes->len && bytes->len <= MASK_SIZE_MAX)
		mask_find(mask_config_formats(config, path) |
				  mask_format_by_shape(bytes->data, bytes->len) | MASK_KEYS,
			  bytes->data, bytes->len, &policy, out);
}

bool stand_ins_all_committed(const struct transfer *c, const char *path, const struct buf *bytes,
			     const struct buf *committed)
{
	AUTO_MASK_FOUND struct mask_found found = { 0 };

	find(c, path, bytes, &found);
	for (const struct mask_span *s = found.spans; s && s < found.spans + found.span_count; s++)
		if (!memmem(committed->data, committed->len, bytes->data + s->from,
			    s->to - s->from))
			return false;
	return found.span_count > 0;
}

struct versions {
	const char *path;
	struct buf committed;
	const void *bytes; /* The agent's. */
	size_t size;
};

static bool has(const struct buf *text, const void *bytes, size_t size)
{
	return memmem(text->data, text->len, bytes, size);
}

/*
 * One that was made with another key, as an older version's was, shows by what it does: it replaces
 * a committed value that the agent's file still has, with one of the same name and length.
 */
static bool is_swapped(const struct transfer *c, const struct versions *v,
		       const struct buf *working, const struct mask_span *span, const char *name)
{
	const struct buf agents = { .data = (char *)v->bytes, .len = v->size };
	const char *value = working->data + span->from;
	size_t size = span->to - span->from;
	AUTO_MASK_FOUND struct mask_found found = { 0 };

	if (!has(&v->committed, value, size) || has(&agents, value, size))
		return false;
	find(c, v->path, &agents, &found);
	for (const struct mask_span *s = found.spans; s && s < found.spans + found.span_count; s++)
		if (s->to - s->from == size && strcmp(found.values[s->value].name, name) == 0 &&
		    !has(working, agents.data + s->from, size) &&
		    !has(&v->committed, agents.data + s->from, size))
			return true;
	return false;
}

/* A placeholder that the user has committed already takes no value's place. */
static int refuse_for(const struct transfer *c, const struct versions *v, const struct buf *real,
		      bool is_working, struct err *e)
{
	AUTO_MASK_FOUND struct mask_found found = { 0 };

	find(c, v->path, real, &found);
	for (size_t i = 0; i < found.span_count; i++) {
		size_t size = found.spans[i].to - found.spans[i].from;
		AUTO_FREE char *placeholder =
			mask_spans_placeholder(c->sealing->marks_key, real->data, &found, i);
		const char *name = found.values[found.spans[i].value].name;
		bool ours = memmem(v->bytes, v->size, placeholder, size) &&
			    !has(&v->committed, placeholder, size);

		if (size >= TELLING_MIN &&
		    (ours || (is_working && is_swapped(c, v, real, &found.spans[i], name))))
			return err_set(
				e, 0,
				"a commit of the agent's has a placeholder instead of %s in %.200s",
				*name ? name : "a secret", v->path);
	}
	return 0;
}

int stand_ins_refuse(void *transfer, const char *path, const void *bytes, size_t size,
		     struct err *e)
{
	const struct transfer *c = transfer;
	const struct sealing_config *config = c->sealing;
	git_oid head = dotgit_id(c->user_refs, dotgit_current(c->user_refs)), tree;
	struct versions v = { .bytes = bytes, .size = size };
	struct entry_ref file;

	v.path = path + (text_starts(path, c->prefix) ? strlen(c->prefix) : 0);
	if (mask_has_filler(bytes, size))
		return err_set(e, 0, "a commit of the agent's has %.200s as it was masked", path);
	if (!config->marks_key || !mask_config_may_hold(&config->masks, v.path, (off_t)size))
		return 0;
	if (rebase_tree_of(&c->quarantine, &head, &tree, e) < 0 ||
	    tree_view_find(c->view, &c->staged, v.path, &file, e) < 0)
		return -1;
	AUTO_BUF struct buf working = { 0 }, committed = { 0 };

	tree_view_read(c->view, entry_ref_get(&file), MASK_SIZE_MAX, &working, &(struct err){ 0 });
	stand_ins_read(c, &tree, path, &committed);
	v.committed = committed;
	return refuse_for(c, &v, &working, true, e) < 0 ? -1
							: refuse_for(c, &v, &committed, false, e);
}

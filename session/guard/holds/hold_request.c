#include "session/guard/holds/hold_request.h"

#include <git2.h>
#include <sodium.h>
#include <string.h>

#include "base/mem.h"
#include "base/text.h"

struct showing {
	struct hold_index *index;
	const struct file_change *change;
	bool folding;
	struct buf diff;
};

static const char *shown(const struct showing *s, const char *path)
{
	const char *below = hold_lookup_below(s->index->host, path);

	return below && *below ? below : path;
}

/* False if no regular file of the tree's has that very path. */
static bool read_version(struct showing *s, const struct file_change *change, const char *path,
			 struct buf *out)
{
	struct hold_lookup l;

	hold_lookup_begin(&l, s->index->host, change);
	l.folding = s->folding;

	AUTO_HOLD_FILE struct hold_file file = hold_lookup_find(&l, path, NULL);
	bool found = S_ISREG(file.st.st_mode) && !strcmp(file.path, path) &&
		     hold_lookup_below(l.host, path);

	if (found)
		hold_lookup_read(&l, &file, out);
	hold_lookup_end(&l);
	return found;
}

static int add_patch(struct showing *s, const char *name, const struct buf *old,
		     const struct buf *now, struct err *e)
{
	git_diff_options options = { .version = GIT_DIFF_OPTIONS_VERSION,
				     .flags = GIT_DIFF_FORCE_TEXT,
				     .context_lines = 3 };
	git_patch *patch = NULL;
	git_buf text = { 0 };

	/* Never shut down: starting costs milliseconds, and the next request needs it too. */
	bool made = git_libgit2_init() >= 0 &&
		    git_patch_from_buffers(&patch, old->data, old->len, name, buf_text(now),
					   now->len, name, &options) == 0 &&
		    git_patch_to_buf(&text, patch) == 0;
	const char *start = made && text.size ? strstr(text.ptr, "\n--- ") : NULL;

	if (start)
		buf_add(&s->diff, start + 1, text.size - (size_t)(start + 1 - text.ptr));
	git_buf_dispose(&text);
	git_patch_free(patch);
	return made ? 0 : err_set(e, 0, "the change to %s cannot be shown", name);
}

/* What git did not read before is new to the user as well, so it is shown whole. */
static int add_file(struct showing *s, const char *path, bool even_unchanged, struct err *e)
{
	struct file_ref ref = { .path = shown(s, path), .fd = -1 };
	AUTO_BUF struct buf old = { 0 }, now = { 0 };

	if (!read_version(s, s->change, path, &now))
		return 0;
	if (hold_index_coverage(s->index, &ref).here & WATCH_FILE)
		read_version(s, NULL, path, &old);
	if (old.len == now.len && memcmp(buf_text(&old), now.data, now.len) == 0) {
		if (!even_unchanged)
			return 0;
		buf_free(&old);
	}
	if (memchr(now.data, 0, now.len))
		return err_set(e, 0, "%s is not text, so it cannot be shown for approval",
			       ref.path);
	if (memchr(buf_text(&old), 0, old.len))
		buf_free(&old);
	return add_patch(s, ref.path, &old, &now, e);
}

static char *sentence_of(const struct showing *s, const json_t *finding, const char *path)
{
	AUTO_FREE char *why = js_bytes(json_object_get(finding, "why"));
	AUTO_FREE char *sentence = xasprintf("%s %s", shown(s, path), why);

	return text_escaped(sentence);
}

/* A minor finding follows from the others, and is mentioned only if there are none. */
static void describe(const struct showing *s, json_t *findings, bool minor, struct strv *sentences,
		     struct strv *paths)
{
	const char *digest;
	json_t *finding;

	json_object_foreach (findings, digest, finding) {
		AUTO_FREE char *path = js_bytes(json_object_get(finding, "path"));
		AUTO_FREE char *sentence = sentence_of(s, finding, path);

		if (js_bool(finding, "minor") != minor)
			continue;
		if (!strv_has(sentences, sentence))
			strv_add(sentences, sentence);
		if (!strv_has(paths, path))
			strv_add(paths, path);
	}
}

static json_t *digests_of(json_t *findings)
{
	json_t *list = json_array(), *finding;
	const char *digest;

	json_object_foreach (findings, digest, finding) {
		json_array_append_new(list, json_string(digest));
		if (json_object_get(finding, "also"))
			json_array_append(list, json_object_get(finding, "also"));
	}
	return list;
}

static void set_id(json_t *request)
{
	unsigned char sum[crypto_generichash_BYTES];
	char hex[2 * sizeof sum + 1];
	AUTO_BUF struct buf text = { 0 };

	js_line(&text, request);
	crypto_generichash(sum, sizeof sum, (const void *)text.data, text.len, NULL, 0);
	js_set_text(request, "id", sodium_bin2hex(hex, sizeof hex, sum, sizeof sum));
}

static int write_diff(struct showing *s, const struct strv *sentences, const struct strv *paths,
		      struct err *e)
{
	const struct file_change *c = s->change;
	AUTO_FREE char *own =
		xasprintf("%s/%s", s->index->host->context->target, c->at.path ? c->at.path : "");

	for (size_t i = 0; i < sentences->count; i++)
		buf_printf(&s->diff, "%s\n", sentences->items[i]);
	if (c->kind == CHANGE_MODE)
		buf_printf(&s->diff, "old mode %04o\nnew mode %04o\n", c->at.st.st_mode & 07777,
			   c->mode & 07777);
	if (!strv_has(paths, own) && hold_index_coverage(s->index, &c->at).here & WATCH_SETTINGS &&
	    add_file(s, own, false, e) < 0)
		return -1;
	for (size_t i = 0; i < paths->count && s->diff.len <= HOLD_DIFF_MAX; i++)
		if (add_file(s, paths->items[i], true, e) < 0)
			return -1;
	return 0;
}

json_t *hold_request_make(struct hold_index *x, const struct file_change *change, bool folding,
			  json_t *findings, struct err *e)
{
	enum { FINDINGS_MAX = 500 };
	struct showing s = { x, change, folding, { 0 } };
	AUTO_STRV struct strv sentences = { 0 }, paths = { 0 };
	bool few = json_object_size(findings) <= FINDINGS_MAX;
	json_t *request = NULL;

	if (few)
		describe(&s, findings, false, &sentences, &paths);
	if (few && !paths.count)
		describe(&s, findings, true, &sentences, &paths);

	int result = write_diff(&s, &sentences, &paths, e);

	if (result == 0 && (!paths.count || s.diff.len > HOLD_DIFF_MAX))
		result = err_set(e, 0, "the change is too long to be shown for approval");
	else if (result == 0) {
		request = json_pack(
			"{ss so so so so}", "event", "ask", "path",
			js_text(change->at.path ? change->at.path : shown(&s, paths.items[0])),
			"why", js_text(sentences.items[0]), "diff", js_text(s.diff.data),
			"findings", digests_of(findings));
		set_id(request);
	}
	buf_free(&s.diff);
	return request;
}

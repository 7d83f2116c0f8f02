#include "session/guard/holds/hold_request.h"

#include <sodium.h>
#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "session/guard/holds/line_diff.h"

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
	struct hold_lookup l = { .host = s->index->host, .change = change, .folding = s->folding };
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
	AUTO_FREE char *safe = text_escaped(name);

	buf_printf(&s->diff, "--- %s%s\n+++ b/%s\n", old->data ? "a/" : "/dev/null",
		   old->data ? safe : "", safe);
	return line_diff(old, now, &s->diff)
		       ? 0
		       : err_set(e, 0, "%s is too long to be shown for approval", name);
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

/* A minor finding is mentioned only if there are no others. */
static void describe(const struct showing *s, const struct dict *findings, bool minor,
		     struct strv *sentences, struct strv *paths)
{
	DICT_FOREACH (entry, findings) {
		const struct hold_finding *finding = entry->value;
		AUTO_FREE char *raw = xasprintf("%s %s", shown(s, finding->path), finding->why);
		AUTO_FREE char *sentence = text_escaped(raw);

		if (finding->minor != minor)
			continue;
		if (!strv_has(sentences, sentence))
			strv_add(sentences, sentence);
		if (!strv_has(paths, finding->path))
			strv_add(paths, finding->path);
	}
}

static void list_digests(const struct dict *findings, struct strv *out)
{
	DICT_FOREACH (entry, findings) {
		const struct hold_finding *finding = entry->value;

		strv_add(out, entry->key);
		if (*finding->also)
			strv_add(out, finding->also);
	}
}

static void set_id(struct hold_request *request)
{
	unsigned char sum[HOLD_DIGEST_LENGTH / 2];
	AUTO_BUF struct buf all = { 0 };

	message_encode(&all, &(struct message_fds){ 0 }, MESSAGE_AT(hold_request, request));
	crypto_generichash(sum, sizeof sum, (const void *)all.data, all.len, NULL, 0);
	sodium_bin2hex(request->id, sizeof request->id, sum, sizeof sum);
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

int hold_request_make(struct hold_index *x, const struct file_change *change,
		      const struct hold_judgement *judged, struct hold_request *out, struct err *e)
{
	enum { FINDINGS_MAX = 500 };
	struct showing s = { x, change, judged->folding, { 0 } };
	AUTO_STRV struct strv sentences = { 0 }, paths = { 0 };
	bool few = judged->findings.count <= FINDINGS_MAX;

	if (few)
		describe(&s, &judged->findings, false, &sentences, &paths);
	if (few && !paths.count)
		describe(&s, &judged->findings, true, &sentences, &paths);

	int result = write_diff(&s, &sentences, &paths, e);

	out->diff = s.diff.data;
	if (result < 0)
		return -1;
	if (!paths.count || !sentences.count || s.diff.len > HOLD_DIFF_MAX)
		return err_set(e, 0, "the change is too long to be shown for approval");
	out->path = xstrdup(change->at.path ? change->at.path : shown(&s, paths.items[0]));
	out->why = xstrdup(sentences.items[0]);
	list_digests(&judged->findings, &out->findings);
	set_id(out);
	return 0;
}

void hold_request_free(struct hold_request *request)
{
	free(request->path);
	free(request->why);
	free(request->diff);
	strv_free(&request->findings);
}

/* The worker's jobs for what is told to the agent: the lines that a comment or a revert is about.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "session/worker/anchor.h"
#include "session/worker/bases.h"
#include "session/worker/review/delta.h"
#include "session/worker/store/sealing.h"

enum { QUOTED_LINES = 40, QUOTED_LINE = 400, QUOTED_BYTES = 4000 };

struct quoting {
	struct entry_ref before, after;
	struct delta delta;
	json_t *lines;
	size_t bytes;
	int64_t more;
	int64_t line, count; /* In the file as it is. */
	int64_t old_line;    /* The last line, if that is a removed one. */
};

static void quoting_free(struct quoting *q)
{
	delta_free(&q->delta);
	json_decref(q->lines);
}

static void add_line(struct quoting *q, const char *sign, const char *text, size_t size)
{
	AUTO_BUF struct buf line = { 0 };

	if (json_array_size(q->lines) == QUOTED_LINES || q->bytes >= QUOTED_BYTES) {
		q->more++;
		return;
	}
	while (size && (text[size - 1] == '\n' || text[size - 1] == '\r'))
		size--;

	size_t kept = MIN(size, QUOTED_LINE);

	while (kept && kept < size && (text[kept] & 0xc0) == 0x80)
		kept--;
	buf_printf(&line, "%s%.*s%s", sign, (int)kept, text, kept < size ? "…" : "");
	json_array_append_new(q->lines, js_text(buf_text(&line)));
	q->bytes += line.len;
}

static int quote_lines(struct quoting *q, int64_t first, int64_t last, struct err *e)
{
	const struct buf *file = &q->delta.after;
	int64_t number = 0;

	for (size_t at = 0, size; at < file->len && number < last; at += size) {
		const char *end = memchr(file->data + at, '\n', file->len - at);

		size = end ? (size_t)(end - file->data) + 1 - at : file->len - at;
		if (++number >= first)
			add_line(q, "", file->data + at, size);
	}
	q->line = first;
	q->count = last - first + 1;
	return number < last ? err_set(e, 0, "there is no line %lld; the file has %lld",
				       (long long)last, (long long)number)
			     : 0;
}

static const git_diff_line *line_of(const struct quoting *q, size_t hunk, int index)
{
	const git_diff_line *line = NULL;

	git_patch_get_line_in_hunk(&line, q->delta.patch, hunk, (size_t)index);
	return line;
}

/* From the first changed line to the last, or else only the removed line of that number. */
static int quote_hunk(struct quoting *q, size_t hunk, int64_t old_line, struct err *e)
{
	const git_diff_hunk *h;
	size_t count;
	int first = -1, last = -1;

	git_patch_get_hunk(&h, &count, q->delta.patch, hunk);
	for (int i = 0; i < (int)count; i++) {
		const git_diff_line *line = line_of(q, hunk, i);

		if (old_line > 0 ? line->origin == '-' && line->old_lineno == old_line
				 : line->origin == '-' || line->origin == '+') {
			first = first < 0 ? i : first;
			last = i;
		}
	}
	q->line = h->new_start + !h->new_lines;
	for (int i = 0; i <= last; i++) {
		const git_diff_line *line = line_of(q, hunk, i);

		*(i < first ? &q->line : &q->count) += line->origin == '+' || line->origin == ' ';
		if (i < first || !strchr("+- ", line->origin))
			continue;
		add_line(q, (char[]){ line->origin, '\0' }, line->content, line->content_len);
		q->old_line = line->origin == '-' ? line->old_lineno : 0;
	}
	return first < 0 ? err_set(e, 0, "that hunk removes no such line") : 0;
}

/* A splice that is thrown away is the check that the version is the one that was shown. */
static int quote_place(struct quoting *q, const struct job *job, struct err *e)
{
	AUTO_BUF struct buf unused = { 0 };

	if (q->delta.binary)
		return err_set(e, 0, "it is binary, so comment on the whole file");
	if (job->hunk >= 0 &&
	    delta_splice(&q->delta, job->version, (size_t)job->hunk, true, &unused, e) < 0)
		return -1;
	if (job->line > 0)
		return quote_lines(q, job->line, MAX(job->line, job->last_line), e);
	return quote_hunk(q, (size_t)job->hunk, job->old_line, e);
}

static bool has_secrets(struct worker *w, const char *path, const struct entry_ref *entry,
			const struct buf *bytes)
{
	AUTO_FD int fd = entry->live && entry->copy.kind == ENTRY_FILE
				 ? file_open_beneath(w->file_index.dir, path, O_RDONLY, 0)
				 : -1;
	struct sealing_file file = { .path = path,
				     .was = &entry->copy.oid,
				     .fd = fd,
				     .inode = entry->live ? node_of(entry->live)->stamp.inode : 0 };

	return sealing_may_be_masked(w->store, &file, bytes->data, bytes->len);
}

static int find_file(struct worker *w, const struct job *job, const char *old_path,
		     struct quoting *q, struct err *e)
{
	struct range r;

	if (w->file_index.top)
		file_index_suspect(&w->file_index, job->path);
	if (bases_choose(w, job, &r, e) < 0 ||
	    tree_view_find(&w->view, &r.before, old_path, &q->before, e) < 0 ||
	    tree_view_find(&w->view, r.after, job->path, &q->after, e) < 0)
		return -1;
	if (!q->before.copy.kind && !q->after.copy.kind)
		return err_set(e, 0, "there is no such file among those that checkpoints cover");
	return 0;
}

static json_t *describe(struct worker *w, const struct job *job, const char *old_path,
			const struct quoting *q)
{
	AUTO_FREE char *anchor = anchor_make(w->key, &q->delta.after, q->line, q->count);
	json_t *out = json_pack("{sI sI sI ss}", "line", (json_int_t)q->line, "count",
				(json_int_t)q->count, "old_line", (json_int_t)q->old_line, "anchor",
				anchor);

	if (has_secrets(w, job->path, &q->after, &q->delta.after) ||
	    has_secrets(w, old_path, &q->before, &q->delta.before)) {
		js_set_bool(out, "withheld", true);
	} else {
		json_object_set(out, "quote", q->lines);
		js_set_int(out, "more", q->more);
	}
	return out;
}

json_t *job_quote(struct worker *w, const struct job *job, struct err *e)
{
	__attribute__((cleanup(quoting_free))) struct quoting q = { .lines = json_array() };
	const char *old_path = *job->old_path ? job->old_path : job->path;
	int result = find_file(w, job, old_path, &q, e);

	if (result == 0 && job->hunk < 0 && job->line <= 0)
		return json_object();
	if (result == 0 && (q.after.copy.kind == ENTRY_OUT || q.after.copy.kind == ENTRY_DIR))
		result = err_set(e, 0, "checkpoints have no lines of it, so comment on the whole");
	if (result == 0 &&
	    delta_load(&q.delta, &w->view, entry_ref_get(&q.before), entry_ref_get(&q.after), e) ==
		    0 &&
	    quote_place(&q, job, e) == 0)
		return describe(w, job, old_path, &q);
	err_wrap(e, "%s", job->path);
	return NULL;
}

json_t *job_locate(struct worker *w, const struct job *job, struct err *e)
{
	AUTO_JSON json_t *places = json_array();

	if (worker_update(w, e) < 0)
		return NULL;
	for (size_t i = 0; i < MIN(job->paths.count, job->anchors.count); i++) {
		AUTO_BUF struct buf bytes = { 0 };
		struct entry_ref file;

		if (tree_view_find(&w->view, &w->file_index.top->entry, job->paths.items[i], &file,
				   e) < 0)
			return NULL;
		if (tree_view_read(&w->view, entry_ref_get(&file), DELTA_SHOWN_MAX, &bytes, e) < 0)
			buf_resize(&bytes, 0);
		json_array_append_new(places, anchor_find(w->key, &bytes, job->anchors.items[i]));
	}
	return json_pack("{sO}", "places", places);
}

/* The lines have to be read before they go. */
json_t *job_revert_quoted(struct worker *w, const struct job *job, struct err *e)
{
	AUTO_JSON json_t *quoted = job->dry_run ? NULL : job_quote(w, job, &(struct err){ 0 });
	json_t *report = job_revert(w, job, e);

	if (report && quoted)
		json_object_set(report, "reverted", quoted);
	return report;
}

#include "session/worker/review/delta.h"

#include <git2/diff.h>
#include <git2/errors.h>
#include <string.h>
#include <sys/param.h>

#include "base/mem.h"
#include "session/worker/review/caution.h"

enum { LINES_SHOWN = 5000, LINE_SHOWN = 2000, BYTES_SHOWN = 1 << 20, TEXT_LINES_MAX = 250000 };

int delta_load(struct delta *d, const struct tree_view *v, const struct entry *before,
	       const struct entry *after, struct err *e)
{
	if (tree_view_read(v, before, DELTA_SHOWN_MAX, &d->before, e) < 0 ||
	    tree_view_read(v, after, DELTA_SHOWN_MAX, &d->after, e) < 0)
		return -1;
	return delta_compare(d, 0, e);
}

int delta_compare(struct delta *d, uint32_t flags, struct err *e)
{
	git_diff_options options = { .version = GIT_DIFF_OPTIONS_VERSION, .context_lines = 3 };

	options.flags = flags | GIT_DIFF_INDENT_HEURISTIC;
	options.max_size = -1;
	object_need_libgit2();
	if (git_patch_from_buffers(&d->patch, d->before.data, d->before.len, "file", d->after.data,
				   d->after.len, "file", &options) < 0)
		return err_set(e, 0, "compare two versions: %s",
			       git_error_last() ? git_error_last()->message : "libgit2 failed");
	d->binary = git_patch_get_delta(d->patch)->flags & GIT_DIFF_FLAG_BINARY;
	return 0;
}

void delta_free(struct delta *d)
{
	git_patch_free(mem_take(&d->patch));
	buf_free(&d->before);
	buf_free(&d->after);
}

/* Names the two contents as they were read. */
static char *delta_version(const struct delta *d)
{
	git_oid before = object_hash(GIT_OBJECT_BLOB, d->before.data, d->before.len);
	git_oid after = object_hash(GIT_OBJECT_BLOB, d->after.data, d->after.len);

	return xasprintf("%.16s%.16s", oid_show(&before).text, oid_show(&after).text);
}

json_t *delta_measure(const struct delta *d)
{
	json_int_t added = 0, removed = 0;
	const git_diff_line *line;
	bool credential = false;

	for (size_t h = 0; h < git_patch_num_hunks(d->patch); h++)
		for (int i = 0; i < git_patch_num_lines_in_hunk(d->patch, h); i++) {
			git_patch_get_line_in_hunk(&line, d->patch, h, (size_t)i);
			removed += line->origin == GIT_DIFF_LINE_DELETION;
			if (line->origin != GIT_DIFF_LINE_ADDITION)
				continue;
			added++;
			credential =
				credential || caution_credential(line->content, line->content_len);
		}
	return json_pack("{sI sI sb sb}", "added", added, "removed", removed, "binary", d->binary,
			 "credential", credential);
}

struct allowance {
	size_t lines, bytes, lines_dropped, lines_cut;
};

static json_t *describe_line(const git_diff_line *line, struct allowance *a)
{
	size_t length = line->content_len;

	a->lines++;
	if (!strchr("+- ", line->origin))
		return json_pack("{ss ss}", "kind", "\\", "text", "No newline at end of file");
	if (length && line->content[length - 1] == '\n')
		length--;
	a->lines_cut += length > LINE_SHOWN;
	length = MIN(length, LINE_SHOWN);
	a->bytes += length;
	return json_pack("{ss# so}", "kind", &line->origin, 1, "text",
			 js_textn(line->content, length));
}

static bool is_spent(const struct allowance *a)
{
	return a->lines >= LINES_SHOWN || a->bytes >= BYTES_SHOWN;
}

static void add_hunk(json_t *hunks, git_patch *patch, size_t index, struct allowance *a)
{
	const git_diff_hunk *hunk;
	const git_diff_line *line;
	size_t count, shown = 0;
	AUTO_JSON json_t *lines = json_array();

	git_patch_get_hunk(&hunk, &count, patch, index);
	for (; shown < count && !is_spent(a); shown++) {
		git_patch_get_line_in_hunk(&line, patch, index, shown);
		json_array_append_new(lines, describe_line(line, a));
	}
	a->lines_dropped += count - shown;
	if (shown)
		json_array_append_new(hunks,
				      json_pack("{so si si sO}", "header",
						js_textn(hunk->header, strcspn(hunk->header, "\n")),
						"old_start", hunk->old_start, "new_start",
						hunk->new_start, "lines", lines));
}

static void note_binary(json_t *out, const struct delta *d)
{
	json_object_set_new(
		out, "note",
		json_sprintf("binary: %zu bytes, was %zu", d->after.len, d->before.len));
}

json_t *delta_hunks(const struct delta *d)
{
	AUTO_FREE char *version = delta_version(d);
	json_t *hunks = json_array(),
	       *out = json_pack("{so ss}", "hunks", hunks, "version", version);
	struct allowance a = { 0 };

	for (size_t i = 0; i < git_patch_num_hunks(d->patch); i++)
		add_hunk(hunks, d->patch, i, &a);
	if (d->binary)
		note_binary(out, d);
	else if (a.lines_dropped)
		json_object_set_new(out, "note",
				    json_sprintf("%zu more lines are not shown", a.lines_dropped));
	else if (a.lines_cut)
		json_object_set_new(out, "note",
				    json_sprintf("lines are cut at %d bytes", LINE_SHOWN));
	return out;
}

static void put_line(struct buf *text, const git_diff_line *line)
{
	if (!strchr("+- ", line->origin)) {
		buf_puts(text, "\\No newline at end of file\n");
		return;
	}
	buf_putc(text, line->origin);
	buf_add(text, line->content, line->content_len);
	if (text->data[text->len - 1] != '\n')
		buf_putc(text, '\n');
}

json_t *delta_text(const struct delta *d, struct buf *text)
{
	AUTO_FREE char *version = delta_version(d);
	json_t *out = json_pack("{ss}", "version", version);
	size_t lines = 0, count;

	for (size_t h = 0; h < git_patch_num_hunks(d->patch); h++) {
		const git_diff_hunk *hunk;
		const git_diff_line *line;

		git_patch_get_hunk(&hunk, &count, d->patch, h);
		if (lines < TEXT_LINES_MAX)
			buf_printf(text, "%.*s\n", (int)strcspn(hunk->header, "\n"), hunk->header);
		for (size_t i = 0; i < count && lines + i < TEXT_LINES_MAX; i++) {
			git_patch_get_line_in_hunk(&line, d->patch, h, i);
			put_line(text, line);
		}
		lines += count;
	}
	if (d->binary)
		note_binary(out, d);
	else if (lines > TEXT_LINES_MAX)
		json_object_set_new(
			out, "note",
			json_sprintf("%zu more lines are not shown; `bellglass diff` has them",
				     lines - TEXT_LINES_MAX));
	return out;
}

struct span {
	size_t start, end;
};

static size_t skip_lines(const struct buf *text, size_t at, int count)
{
	for (; count > 0 && at < text->len; count--) {
		const char *end = memchr(text->data + at, '\n', text->len - at);

		at = end ? (size_t)(end - text->data) + 1 : text->len;
	}
	return at;
}

/* A hunk with no lines on this side names the line before it. */
static struct span span_of(const struct buf *text, int first, int count)
{
	size_t start = skip_lines(text, 0, count ? first - 1 : first);

	return (struct span){ start, skip_lines(text, start, count) };
}

int delta_splice(const struct delta *d, const char *shown, size_t hunk, bool reverse,
		 struct buf *out, struct err *e)
{
	AUTO_FREE char *version = delta_version(d);
	const git_diff_hunk *h;

	if (strcmp(shown, version) != 0)
		return err_set(e, 0, "it has changed since that hunk was shown; look at it again");
	if (hunk >= git_patch_num_hunks(d->patch) ||
	    git_patch_get_hunk(&h, NULL, d->patch, hunk) < 0)
		return err_set(e, 0, "the file has no such hunk; it has %zu",
			       git_patch_num_hunks(d->patch));
	struct span old = span_of(&d->before, h->old_start, h->old_lines);
	struct span new = span_of(&d->after, h->new_start, h->new_lines);
	const struct buf *kept = reverse ? &d->after : &d->before;
	const struct buf *other = reverse ? &d->before : &d->after;
	struct span gap = reverse ? new : old, filling = reverse ? old : new;

	buf_add(out, kept->data, gap.start);
	buf_add(out, other->data + filling.start, filling.end - filling.start);
	buf_add(out, kept->data + gap.end, kept->len - gap.end);
	return 0;
}

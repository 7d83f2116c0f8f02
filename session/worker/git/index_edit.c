#include "session/worker/git/index_edit.h"

#include <git2/merge.h>
#include <string.h>
#include <sys/stat.h>

#include "session/worker/git/commit_base.h"

void index_edit_free(struct index_edit *x)
{
	buf_free(&x->from.bytes);
	buf_free(&x->to.bytes);
	buf_free(&x->index.bytes);
	buf_free(&x->head.bytes);
}

static bool same(const struct index_version *a, const struct index_version *b)
{
	return !a->mode == !b->mode && a->bytes.len == b->bytes.len &&
	       memcmp(buf_text(&a->bytes), buf_text(&b->bytes), a->bytes.len) == 0;
}

static bool is_text(const struct index_version *v)
{
	return S_ISREG(v->mode) && !memchr(buf_text(&v->bytes), '\0', v->bytes.len);
}

static void drop_crlf(struct buf *text)
{
	size_t kept = 0;

	for (size_t i = 0; i < text->len; i++)
		if (text->data[i] != '\r' || text->data[i + 1] != '\n')
			text->data[kept++] = text->data[i];
	buf_resize(text, kept);
}

static git_merge_file_input input_of(const struct index_version *v)
{
	return (git_merge_file_input){ .version = GIT_MERGE_FILE_INPUT_VERSION,
				       .ptr = buf_text(&v->bytes),
				       .size = v->bytes.len };
}

static bool merge(struct index_edit *x)
{
	git_merge_file_input base = input_of(&x->from), ours = input_of(&x->index),
			     theirs = input_of(&x->to);
	__attribute__((cleanup(git_merge_file_result_free))) git_merge_file_result result = { 0 };

	object_need_libgit2();
	if (!is_text(&x->from) || !is_text(&x->index) || !is_text(&x->to) ||
	    git_merge_file(&result, &base, &ours, &theirs, NULL) < 0 || !result.automergeable)
		return false;
	buf_resize(&x->to.bytes, 0);
	buf_add(&x->to.bytes, result.len ? result.ptr : "", result.len);
	return true;
}

int index_edit_run(struct index_edit *x, struct err *e)
{
	if (x->filtered)
		return x->whole ? 0
				: err_set(e, 0, "git filters it, so only the whole file will do");
	if (is_text(&x->index) && x->index.bytes.len && is_text(&x->from) && is_text(&x->to) &&
	    commit_base_lacks_crlf(&x->index.bytes, &x->from.bytes)) {
		drop_crlf(&x->from.bytes);
		drop_crlf(&x->to.bytes);
	}
	if (x->to.mode && x->to.mode == x->from.mode && S_ISREG(x->to.mode) &&
	    S_ISREG(x->index.mode))
		x->to.mode = x->index.mode;
	if (same(&x->index, &x->from) || same(&x->index, &x->to) ||
	    (x->whole && same(&x->head, &x->from)) || merge(x))
		return 0;
	return err_set(e, 0,
		       "this change does not fit what git's index has; compare with HEAD, and add "
		       "or reset the whole file");
}

#include "session/worker/left_out.h"

#include <fcntl.h>
#include <string.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"
#include "session/worker/store/progress.h"
#include "session/worker/transfer/rebase.h"

enum { CHUNK = 32 << 10 };

void left_out_note(const struct transaction *t, struct merge *m)
{
	AUTO_JSON json_t *changed =
		worker_left_out_since(t->worker, worker_staged_base(t->worker), &(struct err){ 0 });
	json_t *item;
	size_t i;

	json_array_foreach (changed, i, item) {
		AUTO_FREE char *path = js_bytes(json_object_get(item, "path"));
		AUTO_FREE char *note = xasprintf("%s " MERGE_LEFT_OUT, path);

		if (!js_is(item, "why", "special") && !strv_has(&m->notes, note))
			strv_add(&m->notes, note);
	}
}

static bool is_left_out(const struct tree_view *v, const struct entry *top, const char *path)
{
	for (size_t end = 0; end == 0 || path[end - 1]; end++) {
		end += strcspn(path + end, "/");
		AUTO_FREE char *part = xstrndup(path, end);
		struct entry_ref found;

		if (tree_view_find(v, top, part, &found, &(struct err){ 0 }) < 0 ||
		    found.copy.kind == ENTRY_OUT)
			return true;
	}
	return false;
}

/* A file's first bytes or a link's target. `size` is -1 if neither is there. */
struct side {
	int fd;
	ssize_t size;
	char bytes[CHUNK];
};

static void side_close(struct side *r)
{
	fd_drop(&r->fd);
}

static void side_open(struct side *r, int top, const char *path)
{
	const char *name;
	AUTO_FD int dir = dir_open_parent(top, path, &name);
	struct stat st;

	r->size = r->fd = -1;
	if (dir < 0 || fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return;
	if (S_ISLNK(st.st_mode))
		r->size = readlinkat(dir, name, r->bytes, CHUNK);
	else if (S_ISREG(st.st_mode) &&
		 (r->fd = file_open_beneath(dir, name, O_RDONLY | O_NONBLOCK, 0)) >= 0)
		r->size = fd_read_full(r->fd, r->bytes, CHUNK);
}

/* A file that only left the index stays as it is, whatever it holds. */
static bool differs(const struct transaction *t, const char *path, bool deleted)
{
	__attribute__((cleanup(side_close))) struct side staged, real;

	side_open(&staged, t->worker->file_index.dir, path);
	side_open(&real, t->real.file_index.dir, path);
	if (deleted)
		return staged.size < 0 && real.size >= 0;
	while (staged.size == real.size && staged.size > 0) {
		progress_note();
		if (memcmp(staged.bytes, real.bytes, (size_t)staged.size) != 0)
			return true;
		staged.size = staged.fd < 0 ? 0 : fd_read_full(staged.fd, staged.bytes, CHUNK);
		real.size = real.fd < 0 ? 0 : fd_read_full(real.fd, real.bytes, CHUNK);
	}
	return staged.size != real.size;
}

int left_out_check(const struct transaction *t, struct err *e)
{
	const struct transfer *c = &t->transfer;

	if (!c->move)
		return 0;
	AUTO_GIT(git_diff) *diff = rebase_diff(&c->quarantine, &c->from, &c->to, e);

	for (size_t i = 0; diff && i < git_diff_num_deltas(diff); i++) {
		const git_diff_delta *delta = git_diff_get_delta(diff, i);

		if (!text_starts(delta->new_file.path, c->prefix))
			continue;
		const char *path = delta->new_file.path + strlen(c->prefix);

		progress_note();
		if ((is_left_out(c->view, &t->staged, path) ||
		     is_left_out(c->view, &t->before, path)) &&
		    differs(t, path, delta->status == GIT_DELTA_DELETED))
			return err_set(
				e, 0,
				"nothing was applied: the agent's commits change %.200s, which "
				"checkpoints leave out; use --branch NAME and merge that with git",
				path);
	}
	return diff ? 0 : -1;
}

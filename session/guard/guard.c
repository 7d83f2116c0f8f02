#include "session/guard/guard.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/jail.h"
#include "base/mem.h"
#include "base/paths.h"
#include "session/guard/holds/holds.h"
#include "session/guard/masks/masks.h"
#include "session/guard/recorder.h"
#include "session/guard/rule/walk.h"

enum { BUSY_MS = 500 };

struct guard {
	struct guard_context context;
	struct guard_hooks hooks;
	bool writable, walked;
	struct strv hidden, read_only; /* Paths below the root. */
	struct walk walk;
	struct holds *holds;
	struct recorder *recorder;
	int64_t busy_at;
};

static void add_existing(const json_t *paths, struct strv *out)
{
	AUTO_STRV struct strv all = { 0 };

	js_to_strv(paths, &all);
	for (size_t i = 0; i < all.count; i++)
		if (access(all.items[i], F_OK) == 0)
			strv_add(out, all.items[i]);
}

int guard_enter_jail(const json_t *config, char *const write[], struct err *e)
{
	AUTO_STRV struct strv reads = { 0 }, writes = { 0 };
	AUTO_FREE char *root = js_bytes(json_object_get(config, "root"));

	strv_add(js_bool(config, "writable") ? &writes : &reads, root);
	add_existing(json_object_get(config, "may_read"), &reads);
	add_existing(json_object_get(config, "may_write"), &writes);
	if (write)
		strv_add_all(&writes, write);
	jail_forget_environment();
	return jail_enter(
		&(struct jail){ .grants = JAIL_THREADS | JAIL_KEEP_USER | JAIL_FILE_SERVER,
				.read = (const char *const *)reads.items,
				.write = (const char *const *)writes.items },
		e);
}

static bool visit(void *arg, const char *path, unsigned char type)
{
	if (guard_hides(arg, path))
		return false;
	guard_meet(arg, path, type);
	return true;
}

struct guard *guard_new(const json_t *config, const struct guard_hooks *hooks, struct err *e)
{
	struct guard *g = xcalloc(1, sizeof *g);
	struct guard_context *c = &g->context;

	*c = (struct guard_context){ .guard = g,
				     .config = config,
				     .root_path = js_bytes(json_object_get(config, "root")),
				     .target = js_bytes(json_object_get(config, "target")) };
	g->hooks = *hooks;
	g->writable = js_bool(config, "writable");
	js_to_strv(json_object_get(config, "hidden"), &g->hidden);
	js_to_strv(json_object_get(config, "read_only"), &g->read_only);
	c->root = open(c->root_path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	walk_begin(&g->walk, c->root, visit, g);
	if (c->root < 0)
		err_set(e, errno, "open %s", c->root_path);
	else if ((c->masks = masks_new(c, e)) && (g->holds = holds_new(c, e)) &&
		 (g->recorder = recorder_new(c, e)))
		return g;
	guard_free(g);
	return NULL;
}

void guard_free(struct guard *g)
{
	if (!g)
		return;
	recorder_free(g->recorder);
	holds_free(g->holds);
	masks_free(g->context.masks);
	walk_free(&g->walk);
	strv_free(&g->hidden);
	strv_free(&g->read_only);
	fd_drop(&g->context.root);
	free(g->context.root_path);
	free(g->context.target);
	free(g);
}

int guard_root(const struct guard *g)
{
	return g->context.root;
}

void guard_receive(struct guard *g, const json_t *message)
{
	if (js_is(message, "rule", "masks"))
		masks_receive(g->context.masks, message);
	else if (js_is(message, "rule", "holds"))
		holds_receive(g->holds, message);
	else if (js_is(message, "rule", "record"))
		recorder_receive(g->recorder, message);
}

bool guard_step(struct guard *g)
{
	g->walked = g->walked || !walk_step(&g->walk);
	return !g->walked;
}

void guard_busy(struct guard *g)
{
	context_busy(&g->context);
}

bool guard_hides(const struct guard *g, const char *path)
{
	return paths_within_any(path, &g->hidden);
}

void guard_meet(struct guard *g, const char *path, unsigned char type)
{
	masks_meet(g->context.masks, path, type);
	if (g->writable)
		holds_meet(g->holds, path, type);
}

void guard_opening(struct guard *g, const struct file_ref *file)
{
	masks_opened(g->context.masks, file);
}

void guard_opened(struct guard *g, const char *path)
{
	recorder_opened(g->recorder, path);
}

ssize_t guard_read(struct guard *g, const struct file_ref *file, void *bytes, size_t size,
		   off_t offset)
{
	return masks_read(g->context.masks, file, bytes, size, offset);
}

enum guard_writing guard_writing(struct guard *g, const struct file_ref *file)
{
	context_finish_walk(&g->context);
	if (holds_cover(g->holds, file))
		return WRITING_HELD;
	return masks_cover(g->context.masks, file) ? WRITING_WHOLE : WRITING_DIRECT;
}

int guard_may_change(const struct guard *g, const char *path)
{
	bool fixed = path && (guard_hides(g, path) || paths_within_any(path, &g->read_only));

	return g->writable && !fixed ? GUARD_GO : EROFS;
}

static bool lies_above(const char *path, const struct strv *others)
{
	for (size_t i = 0; path && i < others->count; i++)
		if (paths_within(others->items[i], path))
			return true;
	return false;
}

/* What is hidden or read-only is so by its path, so the directories above it stay put. */
static int check_path(const struct guard *g, const char *path, bool moves)
{
	if (guard_may_change(g, path) != GUARD_GO)
		return EROFS;
	if (moves && (lies_above(path, &g->hidden) || lies_above(path, &g->read_only)))
		return EBUSY;
	return GUARD_GO;
}

static void forget_real(struct file_change *change)
{
	if (change->real.data)
		explicit_bzero(change->real.data, change->real.room);
	buf_free(&change->real);
	change->merged = false;
}

int guard_begin(struct guard *g, struct file_change *change)
{
	bool moves = change->kind == CHANGE_RENAME || change->kind == CHANGE_EXCHANGE;
	int verdict = check_path(g, change->at.path, moves || change->kind == CHANGE_SYMLINK);

	context_finish_walk(&g->context);
	if (verdict == GUARD_GO && (moves || change->kind == CHANGE_LINK))
		verdict = check_path(g, change->from.path, moves);
	if (verdict == GUARD_GO)
		verdict = holds_begin(g->holds, change);
	if (verdict != GUARD_GO || change->partial)
		return verdict;
	verdict = masks_begin(g->context.masks, change);
	if (verdict == GUARD_GO)
		verdict = recorder_begin(g->recorder, change);
	if (verdict != GUARD_GO)
		forget_real(change);
	return verdict;
}

void guard_end(struct guard *g, struct file_change *change, int error)
{
	masks_end(g->context.masks, change, error);
	holds_end(g->holds, change, error);
	recorder_end(g->recorder, change, error);
	forget_real(change);
}

void context_send(const struct guard_context *c, const char *rule, json_t *body)
{
	js_set_text(body, "rule", rule);
	c->guard->hooks.send(c->guard->hooks.arg, body);
}

void context_retry(const struct guard_context *c)
{
	c->guard->hooks.retry(c->guard->hooks.arg);
}

void context_stale(const struct guard_context *c, const char *path)
{
	c->guard->hooks.stale(c->guard->hooks.arg, path);
}

void context_busy(const struct guard_context *c)
{
	struct guard *g = c->guard;

	if (clock_ms() < g->busy_at)
		return;
	g->busy_at = clock_ms() + BUSY_MS;
	g->hooks.send(g->hooks.arg, json_pack("{ss}", "event", "busy"));
}

void context_finish_walk(const struct guard_context *c)
{
	while (guard_step(c->guard))
		context_busy(c);
}

bool context_walked(const struct guard_context *c)
{
	return c->guard->walked;
}

int context_open(const struct guard_context *c, const struct file_ref *file)
{
	char link[32];

	if (!S_ISREG(file->st.st_mode) || (file->fd < 0 && !file->path)) {
		errno = EINVAL;
		return -1;
	}
	if (file->fd < 0)
		return file_open_beneath(c->root, file->path, O_RDONLY, 0);
	snprintf(link, sizeof link, "/proc/self/fd/%d", file->fd);
	return open(link, O_RDONLY | O_CLOEXEC);
}

/* A link with a secret name, such as .env -> config/local, makes a secret file of its target. */
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/paths_below.h"
#include "session/guard/masks/private.h"

enum { HOPS_MAX = 40, LINKS_MAX = 4096 };

int masks_find(const struct masks *m, const char *path, struct file_ref *out)
{
	const char *name;
	AUTO_FD int dir = dir_open_parent(m->context->root, path, &name);

	*out = (struct file_ref){ .path = path, .fd = -1 };
	if (dir >= 0)
		out->fd = openat(dir, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	if (out->fd >= 0 && fstat(out->fd, &out->st) < 0)
		fd_drop(&out->fd);
	return out->fd;
}

/* The rest of an absolute path that lies below the tree, by either of its names. Or NULL. */
static const char *below_tree(const struct guard_context *c, const char *path)
{
	return paths_below(path, paths_within(path, c->target) ? c->target : c->root_path);
}

static bool read_link(const struct guard_context *c, const char *absolute, char text[PATH_MAX])
{
	const char *path = below_tree(c, absolute), *name;
	AUTO_FD int dir = path ? dir_open_parent(c->root, path, &name) : -1;
	ssize_t size = dir < 0 ? -1 : readlinkat(dir, name, text, PATH_MAX - 1);

	text[size < 0 ? 0 : size] = 0;
	return size > 0;
}

/* By hand, because the target need not exist yet and nothing outside the tree may be touched. */
static char *resolve(const struct guard_context *c, const char *path)
{
	AUTO_FREE char *todo = xstrdup(path);
	AUTO_BUF struct buf at = { 0 };
	char text[PATH_MAX];
	int hops = 0;

	buf_puts(&at, c->target);
	for (char *rest = todo, *name; (name = strsep(&rest, "/"));) {
		const char *slash = strrchr(buf_text(&at), '/');
		size_t parent = at.len;

		if (strcmp(name, "..") == 0)
			buf_resize(&at, slash ? (size_t)(slash - at.data) : 0);
		if (!*name || strcmp(name, "..") == 0 || strcmp(name, ".") == 0)
			continue;
		buf_printf(&at, "/%s", name);
		if (!read_link(c, at.data, text))
			continue;
		if (++hops > HOPS_MAX)
			return NULL;
		buf_resize(&at, *text == '/' ? 0 : parent);
		rest = xasprintf("%s/%s", text, rest ? rest : "");
		free(todo);
		todo = rest;
	}
	const char *below = below_tree(c, buf_text(&at));

	return below && strcmp(below, path) != 0 ? xstrdup(below) : NULL;
}

static void index_targets(struct masks *m)
{
	dict_free(&m->linked);
	DICT_FOREACH (link, &m->links)
		dict_add(&m->linked, link->value)->number |= link->number;
}

char *masks_follow(struct masks *m, const char *path, unsigned formats)
{
	char *target = formats ? resolve(m->context, path) : NULL;
	const struct dict_entry *before = dict_get(&m->links, path);

	if (before ? target && before->number == formats && strcmp(before->value, target) == 0
		   : !target || m->links.count >= LINKS_MAX)
		return target;
	if (target)
		dict_put(&m->links, path, xstrdup(target), free)->number = formats;
	else
		dict_remove(&m->links, path);
	index_targets(m);
	if (target)
		m->context->hooks.stale(m->context->hooks.arg, target);
	return target;
}

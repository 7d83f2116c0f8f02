#include "session/worker/index/coverage.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/text.h"

/* A repository is whole only with its packs, so the limit is far higher for those. */
#define GIT_SIZE_LIMIT (UINT64_C(4) << 30)

/* A name that people also give their own folders counts only beside a file that explains it. */
static const struct {
	const char *name, *beside;
} caches[] = {
	{ "node_modules", NULL },   { ".venv", NULL },         { "__pycache__", NULL },
	{ ".tox", NULL },           { ".nox", NULL },          { ".mypy_cache", NULL },
	{ ".ruff_cache", NULL },    { ".pytest_cache", NULL }, { ".gradle", NULL },
	{ ".next", NULL },          { ".nuxt", NULL },         { ".turbo", NULL },
	{ ".parcel-cache", NULL },  { ".pnpm-store", NULL },   { ".zig-cache", NULL },
	{ "target", "Cargo.toml" }, { "target", "pom.xml" },   { "target", "build.sbt" },
};

static const struct {
	const char *first, *second;
	enum out_reason reason;
} markers[] = {
	{ "CACHEDIR.TAG", NULL, OUT_CACHE },  { "pyvenv.cfg", NULL, OUT_CACHE },
	{ "PG_VERSION", NULL, OUT_DATABASE }, { "ibdata1", NULL, OUT_DATABASE },
	{ "WiredTiger", NULL, OUT_DATABASE }, { "CURRENT", "LOCK", OUT_DATABASE },
};

void coverage_add(struct strv *globs, const char *glob)
{
	AUTO_FREE char *copy = xstrdup(glob);
	size_t length = strlen(copy);

	while (length > 1 && copy[length - 1] == '/')
		copy[--length] = '\0';
	if (text_starts(copy, "**/"))
		coverage_add(globs, copy + 3); /* "**" also stands for no directory at all. */
	strv_add(globs, text_starts(copy, "./") ? copy + 1 : copy);
}

void coverage_free(struct coverage *r)
{
	strv_free(&r->skip);
	strv_free(&r->cover);
	strv_free(&r->own);
}

/* As in .gitignore: a glob without a slash matches a name at any depth. */
static bool matches(const struct strv *globs, const char *path, const char *name)
{
	for (size_t i = 0; i < globs->count; i++) {
		const char *glob = globs->items[i];
		int flags = strstr(glob, "**") ? 0 : FNM_PATHNAME;

		if (fnmatch(glob + (*glob == '/'), strchr(glob, '/') ? path : name, flags) == 0)
			return true;
	}
	return false;
}

/* Whether a glob names something below the directory at path. */
static bool leads_below(const struct strv *globs, const char *path)
{
	for (size_t i = 0; i < globs->count; i++) {
		AUTO_FREE char *glob = xstrdup(globs->items[i] + (*globs->items[i] == '/'));

		for (char *slash; (slash = strrchr(glob, '/'));) {
			*slash = '\0';
			if (fnmatch(glob, path, FNM_PATHNAME) == 0)
				return true;
		}
	}
	return false;
}

static bool is_cache(const struct node *dir)
{
	for (size_t i = 0; i < COUNT(caches); i++)
		if (strcmp(dir->name, caches[i].name) == 0 &&
		    (!caches[i].beside || node_child(dir->parent, caches[i].beside)))
			return true;
	return false;
}

static bool is_too_deep(const struct node *node)
{
	size_t depth = 0;

	while ((node = node->parent))
		depth++;
	return depth >= TREE_DEPTH_MAX;
}

uint64_t coverage_size_limit(const struct coverage *r, const struct node *file)
{
	if (file->flags & (NODE_COVERED | NODE_FORCED))
		return UINT64_MAX;
	return file->flags & NODE_IN_GIT ? MAX(r->max_size, GIT_SIZE_LIMIT) : r->max_size;
}

static int judge_directory(const struct coverage *r, const struct node *dir, const struct statx *st)
{
	if (is_too_deep(dir))
		return OUT_DEEP;
	if ((st->stx_mode & 0500) != 0500 && st->stx_uid != 0 && st->stx_uid == geteuid())
		return OUT_UNREADABLE;
	if (dir->flags & NODE_COVERED)
		return -1;
	if (st->stx_attributes & STATX_ATTR_MOUNT_ROOT)
		return OUT_MOUNT;
	return !r->whole && !(dir->flags & NODE_IN_GIT) && is_cache(dir) ? OUT_CACHE : -1;
}

static int judge_status(const struct coverage *r, const struct node *node, const struct statx *st)
{
	if (S_ISDIR(st->stx_mode))
		return judge_directory(r, node, st);
	if (S_ISREG(st->stx_mode))
		return st->stx_size > coverage_size_limit(r, node) ? OUT_LARGE : -1;
	return S_ISLNK(st->stx_mode) ? -1 : OUT_SPECIAL;
}

int coverage_judge(const struct coverage *r, struct node *node, const struct statx *st)
{
	AUTO_BUF struct buf path = { 0 };
	uint32_t inherited = node->parent->flags;

	node->flags &= ~(uint32_t)(NODE_COVERED | NODE_IN_GIT | NODE_PARTIAL);
	node->flags |= inherited & (NODE_COVERED | NODE_IN_GIT);
	if (strcmp(node->name, ".git") == 0)
		node->flags |= NODE_IN_GIT;
	if (!r->skip.count && !r->cover.count && !r->own.count)
		return judge_status(r, node, st);

	node_path(node, &path);
	if (strv_has(&r->own, path.data))
		return OUT_SKIPPED;
	if (matches(&r->cover, path.data, node->name)) {
		node->flags |= NODE_COVERED;
		return judge_status(r, node, st);
	}
	bool skipped = inherited & NODE_PARTIAL || matches(&r->skip, path.data, node->name);
	int reason = skipped ? OUT_SKIPPED : judge_status(r, node, st);

	if ((reason == OUT_SKIPPED || reason == OUT_CACHE) && S_ISDIR(st->stx_mode) &&
	    leads_below(&r->cover, path.data) && !is_too_deep(node)) {
		node->flags |= NODE_PARTIAL;
		return -1;
	}
	return reason;
}

/* A directory that has been covered stays so, or an agent could hide its work behind a marker. */
int coverage_judge_contents(const struct node *dir)
{
	if (!dir->parent || dir->flags & (NODE_KEPT | NODE_COVERED | NODE_IN_GIT | NODE_PARTIAL))
		return -1;
	for (size_t i = 0; i < COUNT(markers); i++)
		if (node_child(dir, markers[i].first) &&
		    (!markers[i].second || node_child(dir, markers[i].second)))
			return (int)markers[i].reason;
	return -1;
}

static bool holds(int dir, const char *name)
{
	struct stat st;

	return fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) == 0;
}

bool coverage_is_database(int dir)
{
	for (size_t i = 0; i < COUNT(markers); i++)
		if (markers[i].reason == OUT_DATABASE && holds(dir, markers[i].first) &&
		    (!markers[i].second || holds(dir, markers[i].second)))
			return true;
	return false;
}

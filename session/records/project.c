#include "session/records/project.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <sodium.h>
#include <string.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/gitconfig.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/records/folder.h"

enum { NAME_SHOWN = 40, HASH_SHOWN = 8 };

static bool read_below(const char *dir, const char *name, size_t max, struct buf *out)
{
	AUTO_FD int fd = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct err ignored;

	return fd >= 0 && file_read_beneath(fd, name, max, out, &ignored) == 0 && out->len;
}

static char *resolve_from(const char *dir, const char *path)
{
	AUTO_FREE char *whole = *path == '/' ? xstrdup(path) : xasprintf("%s/%s", dir, path);

	return realpath(whole, NULL);
}

/* The path in one of git's one-line files, after `prefix`: resolved, or NULL. */
static char *read_pointer(const char *dir, const char *name, const char *prefix)
{
	AUTO_BUF struct buf text = { 0 };

	if (!read_below(dir, name, PATH_MAX, &text) || !text_starts(text.data, prefix))
		return NULL;
	return resolve_from(dir, text_trim(text.data + strlen(prefix)));
}

static bool has(const char *dir, const char *name)
{
	AUTO_FREE char *path = xasprintf("%s/%s", dir, name);
	struct stat st;

	return lstat(path, &st) == 0;
}

/* The repository of a linked worktree. Its place says which: `commondir` could say anything. */
static char *linked_common_dir(const char *git_dir, const char *dot_git)
{
	AUTO_FREE char *back = read_pointer(git_dir, "gitdir", "");
	AUTO_FREE char *list = paths_parent(git_dir);
	AUTO_FREE char *common = paths_parent(list);

	if (!back || strcmp(back, dot_git) != 0 || strcmp(paths_last(list), "worktrees") != 0)
		return NULL;
	return has(common, "objects") && has(common, "HEAD") ? mem_take(&common) : NULL;
}

static void note_worktree(void *arg, const struct gitconfig_entry *entry)
{
	char **worktree = arg;

	if (!*worktree && entry->value && strcmp(entry->key, "core.worktree") == 0)
		*worktree = xstrdup(entry->value);
}

/* A submodule's git directory points back with core.worktree. */
static bool is_submodule(const char *git_dir, const char *top)
{
	AUTO_BUF struct buf config = { 0 };
	AUTO_FREE char *worktree = NULL;

	if (!has(git_dir, "objects") || !read_below(git_dir, "config", GITCONFIG_SIZE_MAX, &config))
		return false;
	gitconfig_parse_exact(buf_text(&config), config.len, note_worktree, &worktree);

	AUTO_FREE char *back = worktree ? resolve_from(git_dir, worktree) : NULL;

	return back && strcmp(back, top) == 0;
}

static void follow_git_file(const char *top, const char *dot_git, struct project *out)
{
	AUTO_FREE char *git_dir = read_pointer(top, ".git", "gitdir:");

	/* One inside the tree could be the agent's own work, pointer and all. */
	if (git_dir && !paths_within(git_dir, top) && !paths_within(top, git_dir)) {
		out->common_dir = linked_common_dir(git_dir, dot_git);
		if (!out->common_dir && is_submodule(git_dir, top))
			out->common_dir = xstrdup(git_dir);
	}
	out->disowned = !out->common_dir;
	if (out->common_dir)
		out->git_dir = mem_take(&git_dir);
}

/* Returns true if the search ends at this directory. */
static bool examine(const char *top, uid_t owner, struct project *out)
{
	AUTO_FREE char *dot_git = xasprintf("%s/.git", top);
	struct stat st;

	if (lstat(dot_git, &st) < 0)
		return false;
	if (st.st_uid != owner && st.st_uid != geteuid())
		return true;
	if (S_ISDIR(st.st_mode)) {
		out->git_dir = xstrdup(dot_git);
		out->common_dir = xstrdup(dot_git);
	} else {
		follow_git_file(top, dot_git, out);
	}
	if (out->git_dir)
		out->top = xstrdup(top);
	return true;
}

void project_find(const char *workspace, struct project *out)
{
	struct err ignored;
	AUTO_FREE char *named = paths_home(&ignored);
	AUTO_FREE char *home = named ? realpath(named, NULL) : NULL;
	AUTO_FREE char *top = xstrdup(workspace);
	struct stat st;

	*out = (struct project){ 0 };
	if (stat(workspace, &st) < 0)
		return;
	while (!paths_within(home ? home : "/", top) && !examine(top, st.st_uid, out)) {
		char *parent = paths_parent(top);

		free(top);
		top = parent;
	}
}

void project_free(struct project *p)
{
	free(p->top);
	free(p->git_dir);
	free(p->common_dir);
	*p = (struct project){ 0 };
}

char *project_name_for(const char *path)
{
	unsigned char sum[crypto_hash_sha256_BYTES];
	char hex[2 * HASH_SHOWN + 1];
	AUTO_FREE char *name = xstrndup(paths_last(path), NAME_SHOWN);

	for (char *c = name; *c; c++)
		if ((*c & 0x80) || (!isalnum((unsigned char)*c) && (c == name || *c != '-')))
			*c = '_';
	crypto_hash_sha256(sum, (const unsigned char *)path, strlen(path));
	return xasprintf("%s-%s", *name ? name : "_",
			 sodium_bin2hex(hex, sizeof hex, sum, HASH_SHOWN));
}

static char *project_folder(const char *workspace)
{
	AUTO_PROJECT struct project p = { 0 };

	project_find(workspace, &p);
	if (!p.top)
		return xstrdup(workspace);
	/* The folder around .git, so that `git init` does not make it another project. */
	return strcmp(paths_last(p.common_dir), ".git") == 0 ? paths_parent(p.common_dir)
							     : xstrdup(p.common_dir);
}

char *project_id(const char *workspace)
{
	AUTO_FREE char *folder = project_folder(workspace);

	return folder_name(folder);
}

char *project_register(const char *workspace)
{
	AUTO_FREE char *folder = project_folder(workspace);

	folder_register(folder);
	return folder_name(folder);
}

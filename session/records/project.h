/*
 * Which repository a workspace belongs to. An agent may have written everything in the workspace,
 * so a git directory elsewhere counts only if it points back. `workspace` is absolute and
 * link-free.
 */
#pragma once

#include <stdbool.h>

/* Paths are absolute and link-free. All three are NULL for a plain folder. */
struct project {
	char *top;        /* The working tree's root: the workspace, or a directory above it. */
	char *git_dir;    /* top/.git; elsewhere for a linked worktree or a submodule. */
	char *common_dir; /* Holds objects, refs, config and hooks. git_dir unless it is linked. */
	bool disowned;    /* There is a .git link or file, but what it names does not point back. */
};

/* A repository at or above the user's home, as kept for dotfiles, does not count. */
void project_find(const char *workspace, struct project *out);
void project_free(struct project *p);
#define AUTO_PROJECT __attribute__((cleanup(project_free)))

/* A file name that stands for the repository with all its worktrees, or else for the folder. */
char *project_id(const char *workspace);

/* The same for a session that starts. From then on it stays when that folder is moved. */
char *project_register(const char *workspace);

/* A file name that stands for exactly this path: its last part and a hash. */
char *project_name_for(const char *path);

/* One repository while it is scanned. Private to hold_scan.c and its helpers. */
#pragma once

#include "session/guard/holds/hold_scan.h"

struct hold_repository {
	struct hold_scan *scan;
	struct hold_lookup *lookup;
	const char *git_dir; /* NULL for the user's and the system's config. */
	bool linked;         /* It is a linked worktree's. */
	struct hold_inode id;
	struct strv bases;   /* Where git may be when it follows a relative path. */
	struct strv remotes; /* Those on this machine that have been found harmless. */
	struct dict values;  /* By key: what the config files set it to. */
	size_t findings;
};

enum hold_lead_kind { LEAD_CONFIG, LEAD_HOOK, LEAD_HOOKS };

/* A file or directory that a scan was led to, with as much of the repository as it takes to go on.
 */
struct hold_lead {
	enum hold_lead_kind kind;
	char *path, *role, *git_dir;
	struct hold_inode id;
	struct strv bases;
};

/* `role` and `what` make the digest. `why` follows the path in a sentence. Returns the finding. */
struct hold_finding *hold_repository_note(struct hold_repository *r, const char *path,
					  const char *role, const struct buf *what,
					  const char *why);

/* Adds to the scan's leads. */
void hold_repository_lead(struct hold_repository *r, enum hold_lead_kind kind, const char *path,
			  const char *role);

/* hold_lookup_find, with a finding for each link on the way. */
struct hold_file hold_repository_follow(struct hold_repository *r, const char *path,
					const char *role);

/* Reads a file that git reads or runs, and watches it even if it is missing. */
void hold_repository_read(struct hold_repository *r, const struct hold_file *file, const char *role,
			  struct buf *out);

/* The same for one that git saves by way of a lock file. */
void hold_repository_read_settings(struct hold_repository *r, const struct hold_file *file,
				   const char *role, struct buf *out);

/* Scans a program, or a directory of hooks. */
void hold_repository_hook(struct hold_repository *r, const char *path, const char *role);
void hold_repository_hooks(struct hold_repository *r, const char *path, const char *role);

/* In hold_config.c. Takes in a config file with its includes; then scans what they all say. */
void hold_config_read(struct hold_repository *r, const char *path, int depth); /* 0 at first. */
void hold_config_judge(struct hold_repository *r);

/* Scans what a rebase or a cherry-pick that is under way will run when it goes on. */
void hold_config_sequencer(struct hold_repository *r);

/* Watches the git directory as foreign if its working tree is. `written` is when git was told of
 * it. */
void hold_repository_owner(struct hold_repository *r, const struct hold_file *tree,
			   int64_t written);

/*
 * What the scans of all the repositories have depended on, so that a change to any other path
 * costs a few lookups in a table. A site is the absolute path of a directory that has a .git or is
 * a git directory, or HOLD_GLOBALS, or one of hold_recent.h.
 */
#pragma once

#include "session/guard/holds/hold_recent.h"
#include "session/guard/holds/hold_scan.h"

#define HOLD_GLOBALS "globals"

/* What the last scan of a site found. The tables are as in struct hold_scan and its lookup. */
struct hold_site {
	struct dict leads, watches, stamps, settings;
	int64_t due; /* To check its stamps. */
};

struct hold_index {
	struct hold_host *host;
	struct dict sites; /* Each a struct hold_site. */
	struct dict
		watches; /* By key: its bits of enum hold_watch, and how many sites have each. */
	struct dict
		dirty; /* The sites, or directories that may be, for the next refresh to scan. */
	struct dict known; /* The findings that have been in the tree, or were approved. */
	struct dict texts; /* As in struct hold_scan. */
	struct hold_recent recent;
	const struct file_change *landed; /* During hold_index_follow. */
	struct strv outer;                /* The sites that are not in the tree. */
	struct strv hooks_paths;
	struct buf folded, probed;
	int64_t sweep_due, probe_due, probed_at;
};

/* What is watched at a path and around it, as bits of enum hold_watch. */
struct hold_coverage {
	unsigned here;   /* At the path, or for the file under any name. */
	unsigned parent; /* At its directory. */
	unsigned above;  /* At any directory above it. */
	const char *key; /* The folded path, until the next call; "" if it has none. */
};

/* The site of which `path`, a name in the tree such as "a/.git" or "a/HEAD", is a sign. */
char *hold_index_site_of(const struct hold_index *x, const char *path);

/*
 * Catches up with the host, for as long as that takes a small share of the time. With a file, it
 * also looks for repositories above that, and checks their config to the millisecond.
 */
void hold_index_refresh(struct hold_index *x, const struct file_ref *file);

/* Catches up with the host at once: for that site, or with NULL for all. */
void hold_index_verify(struct hold_index *x, const char *site);

/* Catches up with a change of the agent's, which bore on `sites`. */
void hold_index_follow(struct hold_index *x, const struct file_change *change,
		       const struct dict *sites);

struct hold_coverage hold_index_coverage(struct hold_index *x, const struct file_ref *file);
unsigned hold_index_watched(const struct hold_index *x, const char *key, size_t length);

/* Adds the sites whose scans depend on the file, as keys. */
void hold_index_concerned(struct hold_index *x, const struct file_ref *file, struct dict *sites);

/* Runs a scan that has begun. */
void hold_index_scan(const struct hold_index *x, const char *site, struct hold_scan *s);

/*
 * Finds what the host's git would run, or be led to, if it were started in a directory. It counts
 * what is dormant too: every include, whatever its condition, and every value of core.hooksPath.
 * A change is held if a scan of the tree after it finds what no scan has found before.
 */
#pragma once

#include "session/guard/holds/hold_lookup.h"

struct hold_finding {
	char *path, *why;
	bool minor;                        /* It follows from the others. */
	char also[HOLD_DIGEST_LENGTH + 1]; /* A digest that an approval covers as well, or "". */
	/*
	 * Where a move arrives as a copy, a repository that has moved is a new one to the digest.
	 * This digest leaves the repository out. It becomes known only from the session's `own`. Or
	 * "".
	 */
	char anywhere[HOLD_DIGEST_LENGTH + 1];
	bool own;
};

/* Set the lookup's host and change, and zero the rest. */
struct hold_scan {
	struct hold_lookup lookup;

	/* By a digest of the repository and the thing found, which moving the repository keeps. */
	struct dict findings;
	struct dict *texts; /* If not NULL, gains the text of each file that is read, as a key. */
	struct dict
		*leads; /* If not NULL, gains each config file and place of hooks that is met. */
	struct dict settings;    /* The stamps of the config files that are there. */
	struct strv hooks_paths; /* Values of core.hooksPath. Set those that are inherited. */
	bool repository;         /* There is one, or a .git of some kind. */
	bool locked;             /* Someone is saving one of its files. */
};

void hold_scan_end(struct hold_scan *s);
#define AUTO_SCAN __attribute__((cleanup(hold_scan_end)))

/* Scans dir/.git, and dir as a git directory. dir is link-free, and "" for the root. */
void hold_scan_directory(struct hold_scan *s, const char *dir);

/* Scans the leads of an earlier scan, whatever leads to them now, but those in `met`. */
void hold_scan_leads(struct hold_scan *s, const struct dict *leads, const struct dict *met);

/* Scans the system's and the user's config. */
void hold_scan_globals(struct hold_scan *s);

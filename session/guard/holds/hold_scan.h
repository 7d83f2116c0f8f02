/*
 * Finds what the host's git would run, or be led to, if it were started in a directory. It counts
 * what is dormant too: every include, whatever its condition, and every value of core.hooksPath.
 * A change is held if a scan of the tree after it finds what no scan has found before.
 */
#pragma once

#include "session/guard/holds/hold_lookup.h"

struct hold_scan {
	struct hold_lookup lookup;

	/*
	 * By a digest of the repository and the thing found: {path, why}, and `also` with a digest
	 * that an approval covers as well. Moving a repository leaves its digests as they are.
	 */
	json_t *findings;
	json_t *texts;    /* If not NULL, gains the text of each file that is read, as a key. */
	json_t *leads;    /* If not NULL, gains each config file and place of hooks that is met. */
	json_t *settings; /* The stamps of the config files that are there. */
	struct strv hooks_paths; /* Values of core.hooksPath. Set those that are inherited. */
	bool repository;         /* There is one, or a .git of some kind. */
	bool locked;             /* Someone is saving one of its files. */
};

void hold_scan_begin(struct hold_scan *s, struct hold_host *host, const struct file_change *change);
void hold_scan_end(struct hold_scan *s);
#define AUTO_SCAN __attribute__((cleanup(hold_scan_end)))

/* Scans dir/.git, and dir as a git directory. dir is link-free, and "" for the root. */
void hold_scan_directory(struct hold_scan *s, const char *dir);

/* Scans the leads of an earlier scan, whatever leads to them now. Accepts NULL. */
void hold_scan_leads(struct hold_scan *s, json_t *leads);

/* Scans the system's and the user's config. */
void hold_scan_globals(struct hold_scan *s);

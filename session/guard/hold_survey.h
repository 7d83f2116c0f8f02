/*
 * Finds what the host's git would run, or be led to, if it were started in a directory. It counts
 * what is dormant too: every include, whatever its condition, and every value of core.hooksPath.
 * A change is held if a survey of the tree after it finds what no survey has found before.
 */
#pragma once

#include "session/guard/hold_lookup.h"

struct hold_survey {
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

void hold_survey_begin(struct hold_survey *s, struct hold_host *host,
		       const struct file_change *change);
void hold_survey_end(struct hold_survey *s);
#define AUTO_SURVEY __attribute__((cleanup(hold_survey_end)))

/* Surveys dir/.git, and dir as a git directory. dir is link-free, and "" for the root. */
void hold_survey_directory(struct hold_survey *s, const char *dir);

/* Surveys the leads of an earlier survey, whatever leads to them now. Accepts NULL. */
void hold_survey_leads(struct hold_survey *s, json_t *leads);

/* Surveys the system's and the user's config. */
void hold_survey_globals(struct hold_survey *s);

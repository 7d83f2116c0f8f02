/* The patterns of one .gitignore or .gitattributes, matched as git matches them. */
#pragma once

#include <stdbool.h>

#include "base/strv.h"

enum pattern_answer { PATTERN_SILENT, PATTERN_NO, PATTERN_YES };

struct pattern {
	struct strv parts; /* Between its slashes. */
	bool anchored, only_dirs;
	enum pattern_answer answer;
};

/* Zero is empty. */
struct patterns {
	struct pattern *items;
	size_t count, room;
};

/* These append, and are false if the text has more patterns, or longer ones, than are kept. */
bool patterns_read_ignores(struct patterns *p, const char *text);
bool patterns_read_attribute(struct patterns *p, const char *text, const char *attribute);

/* What the last pattern that matches says of a path, given as its names from the file's folder. */
enum pattern_answer patterns_match(const struct patterns *p, char *const names[], size_t count,
				   bool is_dir);

void patterns_free(struct patterns *p);

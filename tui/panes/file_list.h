/* The changed files as rows to show, flat or as a tree, and which of them the user has seen. */
#pragma once

#include "tui/widgets/line.h"

struct files_row {
	int file; /* Its index; for a folder, that of the first file in it. */
	bool folder;
	int depth;
	size_t from, to; /* The part of the path that the row names. */
};

enum files_author { FILES_BY_ANYONE, FILES_BY_AGENT, FILES_BY_USER, FILES_AUTHORS };

/* Zero is empty. */
struct files {
	json_t *all; /* Those `files` of the `changes` topic that `author` lets through. */
	enum files_author author;
	bool mixed;   /* The user has changed some, so each row says who did. */
	json_t *seen; /* From path to the version that was marked. */
	bool tree;
	struct files_row *rows;
	size_t count, room;
};

void files_load(struct files *f, const json_t *all);
void files_free(struct files *f);

int files_find(const struct files *f, const json_t *path); /* The file's index, or -1. */
int files_row_of(const struct files *f, int file);
int files_latest(const struct files *f); /* The one written last, or -1. */

/* Returns whether the file now counts as seen. */
bool files_toggle_seen(struct files *f, const json_t *file);

void files_render(const void *files, int index, int width, struct line *out); /* A list_row_fn. */

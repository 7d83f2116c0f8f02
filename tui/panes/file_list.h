/* The changed files as rows to show, flat or as a tree, and which of them the user has seen. */
#pragma once

#include "tui/widgets/line.h"

struct file_list_row {
	int file; /* Its index; for a folder, that of the first file in it. */
	bool folder;
	int depth;
	size_t from, to; /* The part of the path that the row names. */
};

enum file_list_author {
	FILE_LIST_BY_ANYONE,
	FILE_LIST_BY_AGENT,
	FILE_LIST_BY_USER,
	FILE_LIST_AUTHORS
};

/* Zero is empty. */
struct file_list {
	json_t *all; /* Those `files` of the `changes` topic that `author` lets through. */
	enum file_list_author author;
	bool mixed;   /* The user has changed some, so each row says who did. */
	json_t *seen; /* From path to the version that was marked. */
	bool tree;
	struct file_list_row *rows;
	size_t count, room;
};

void file_list_load(struct file_list *f, const json_t *all);
void file_list_free(struct file_list *f);

int file_list_find(const struct file_list *f, const json_t *path); /* The file's index, or -1. */
int file_list_row_of(const struct file_list *f, int file);
int file_list_latest(const struct file_list *f); /* The one written last, or -1. */

/* Returns whether the file now counts as seen. */
bool file_list_toggle_seen(struct file_list *f, const json_t *file);

/* A list_row_fn. */
void file_list_render(const void *files, int index, int width, struct line *out);

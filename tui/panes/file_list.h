/* The changed files as rows to show, flat or as a tree. */
#pragma once

#include "tui/widgets/line.h"

struct file_list_row {
	int file; /* Its index; for a folder, that of the first file in it. */
	bool folder;
	bool fold; /* It stands for all the folded files, and its `file` is -1. */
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
	/* The topic's `files` that `author` lets through: flagged, plain, and if `open` folded. */
	json_t *all;
	json_t *folded; /* The topic's totals of those. */
	char *source;   /* The branch that upstream's files are from. */
	bool open;
	int flagged;               /* How many of the first files are. */
	int fold_row;              /* Or -1. */
	int listed, listed_folded; /* By the topic, whatever is let through. */
	enum file_list_author author;
	bool mixed; /* The user has changed some, so each row says who did. */
	bool tree;
	struct file_list_row *rows;
	size_t count, room;
};

void file_list_load(struct file_list *f, const json_t *all, json_t *folded);
void file_list_free(struct file_list *f);

int file_list_find(const struct file_list *f, const json_t *path); /* The file's index, or -1. */
int file_list_row_of(const struct file_list *f, int file);         /* For -1, the fold's. */

/* The one written last, or -1. It is never one that is folded or ignored. */
int file_list_latest(const struct file_list *f);

/* How many of `total` changed files have neither a row nor a place in the closed fold. */
long long file_list_unlisted(const struct file_list *f, long long total);

/* A list_row_fn. */
void file_list_render(const void *files, int index, int width, struct line *out);

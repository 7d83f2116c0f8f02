/*
 * The workspace as it would be without the session's changes since some epoch. It is worked out in
 * memory, as a sparse tree over the real one, by taking back the log's entries newest first.
 */
#pragma once

#include "base/dict.h"
#include "base/strv.h"
#include "session/worker/past/version.h"

/* Stands for what is at one path now. Taking back a rename moves it, with all below it. */
struct past_node {
	struct rewind rewind;
	struct status found; /* What is at that path. */
	struct past *past;
	struct past_node *home, *parent; /* Its directory now, and in the past. */
	const char *name;                /* In the past. */
	void *children;
	struct past_node *next;
	size_t number;
	uint32_t directory_mode; /* The last that it had as a directory, or 0. */
	bool unseen;             /* `found` is a guess, because it could not be looked at. */
	bool touched;            /* An entry was about it. */
	char home_name[];
};

struct past_nodes {
	struct past_node **items;
	size_t count, room;
};
void past_nodes_free(struct past_nodes *list);
#define AUTO_PAST_NODES __attribute__((cleanup(past_nodes_free)))

enum past_aim {
	PAST_KEEP_OTHERS, /* Other people's changes stay. */
	PAST_EVERYTHING, /* They go from the paths that the session changed, but in a repository. */
	PAST_OF_A_SCAN,  /* The real tree is still changing, so only the log is believed. */
};

/* The caller fills the first members. The rest starts as zero. */
struct past {
	const struct changelog *log;
	int root;
	enum past_aim aim;
	const struct strv *paths; /* If there are any, only these and what is below them. */
	bool keep_git;

	struct rewinder rewinder;
	struct past_node *top, *all;
	struct strv scope;        /* `paths`, with the other names that they have had. */
	struct dict repositories; /* By the path of a .git: see repositories.h. */
	struct dict databases;    /* By path now, a time: see databases.h. */
	struct dict conflicts;    /* By path, why. */
};

void past_make(struct past *p);
void past_free(struct past *p);
#define AUTO_PAST __attribute__((cleanup(past_free)))

/* Whether the session has changed what is at a path now, or anything above or below it. */
bool past_touches(const struct past *p, const char *path);

/* The tree's own functions. */
struct past_node *past_node_new(struct past *p, struct past_node *dir, const char *name);
struct past_node *past_node_find(const struct past_node *dir, const char *name);
struct past_node *past_node_child(struct past_node *dir, const char *name); /* Adds it. */
struct past_node *past_node_at(struct past *p, const char *path);           /* Likewise. */
void past_node_add_all(struct past_node *dir); /* Adds every name that is in it now. */
struct past_nodes past_node_children(const struct past_node *dir); /* In order of name. */
void past_node_swap(struct past_node *a, struct past_node *b);
bool past_node_moved(const struct past_node *node);
void past_node_free_all(struct past *p);

/* Its path now, and in the past. To be freed. */
char *past_node_home(const struct past_node *node);
char *past_node_path(const struct past_node *node);

/* Opens the file that holds a node's bytes. -1 with an e->code of ENOBUFS: use rewind_read. */
int past_node_open(const struct past_node *node, struct err *e);
int past_node_read_present(const void *arg, struct buf *out, struct err *e);

/* Whether its type or its bytes differ from what was found. */
bool past_node_rewritten(const struct past_node *node);

/*
 * Ends the merges below a node, and makes them a possible tree: a directory that holds anything
 * stays. Returns whether anything is left there.
 */
bool past_settle(struct past_node *node, bool last);
void past_conflict_at(struct past *p, const char *path, const char *why);
void past_conflict(const struct past_node *node, const char *why);

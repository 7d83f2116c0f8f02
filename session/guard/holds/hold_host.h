/*
 * What the holds know of the host outside their tree. The jail can stat any path there, but opens
 * few, so the supervisor reads git's config files for it and tells it only where they lead.
 */
#pragma once

#include "session/guard/rule/context.h"

/* Paths are absolute and link-free. */
struct hold_host {
	const struct guard_context *context;
	char *home, *user, *workspace;
	char *beside;          /* The directory that holds the project. */
	char *git_dir;         /* The session's own; "" if it has none. */
	struct strv configs;   /* The system's and the user's config files, as git spells them. */
	struct strv guarded;   /* The writable trees, this one among them. */
	struct strv writable;  /* All that the agent can change at its own path. */
	struct strv unguarded; /* What else it can change, such as private homes. */
	int64_t started;       /* Milliseconds since the epoch. */
	json_t *files;         /* By path: {stamp, text}. Without text, it is being asked for. */
	bool unsent;
};

void hold_host_open(struct hold_host *host, const struct guard_context *c);
void hold_host_close(struct hold_host *host);

/* Appends what the supervisor has told of a file in that state. If it has not, fails and asks. */
bool hold_host_read(struct hold_host *host, const char *path, const struct stat *st,
		    struct buf *out);

/* Sends the questions that have come up. Returns whether any is unanswered. */
bool hold_host_ask(struct hold_host *host);

/* Takes an answer: {path, stamp, text}. */
void hold_host_learn(struct hold_host *host, const json_t *file);

/* A number that changes when the file does. */
int64_t hold_host_stamp(const struct stat *st);

/* A path as a git setting spells it, made absolute. NULL if it is no path that this can tell. */
char *hold_host_expand(const char *home, const char *user, const char *base, const char *path);

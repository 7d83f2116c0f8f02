/*
 * What a session has yet to tell its agent: the user's comments, and what they reverted. The file
 * is the only copy, since more than one supervisor may serve a session that has ended.
 */
#pragma once

#include "session/supervisor/core/session.h"

enum { COMMENTS_MAX = 200, COMMENTS_TEXT_MAX = 4000 };

struct comments {
	struct session *session;
	int lock;
	json_t *saved, *list; /* The second is a member of the first. */
};

/* Loads them, and keeps other supervisors out until they are closed. Close them after a failure. */
int comments_open(struct comments *c, struct session *s, struct err *e);
int comments_save(struct comments *c, struct err *e);
void comments_close(struct comments *c);
#define AUTO_COMMENTS __attribute__((cleanup(comments_close)))

/* Gives the comment its id, and shares it. */
void comments_add(struct comments *c, json_t *comment);
int comments_find(const struct comments *c, int64_t id, struct err *e); /* Its index, or -1. */

/* As clients get them. */
json_t *comments_describe(const struct comments *c, bool quotes);

/* The review's way back to the agent, for the files of this folder. */
#pragma once

#include "session/supervisor/modules/checkpoints/operation.h"
#include "session/supervisor/modules/review/outbox.h"

struct review {
	struct outbox *outbox; /* NULL unless the sandbox is there. */
	json_t *drafts;        /* Places that were quoted, and whose text is still being typed. */
	int64_t last_draft;
	int64_t reminded; /* The last revert that the user was reminded of. */
	bool sending;     /* Some comments are on their way. */
};

/* In comment_ops.c. */
void comment_ops_add(struct session *s, struct call *call, json_t *args);
void comment_ops_edit(struct session *s, struct call *call, json_t *args);
void comment_ops_remove(struct session *s, struct call *call, json_t *args);
void comment_ops_list(struct session *s, struct call *call, json_t *args);
void comment_ops_restored(
	struct operation *op); /* Notes a revert, or forgets one that is undone. */

/* Brings the comments' lines up to date, and then runs `next` with the operation. */
void comment_ops_locate(struct session *s, struct call *call, operation_step *next);

/* The text as it is to be typed, to be freed; NULL unless it is a string with something in it. */
char *comment_ops_text(const json_t *args);

/* What the files of the masks module share. */
#pragma once

#include <sys/queue.h>

#include "base/dict.h"
#include "session/supervisor/modules/masks/module.h"

struct masking {
	char *folder; /* The project's, with its marks and kept values. */
	int lock;     /* Held shared while the session runs. */
	struct secret *key;

	struct dict files;    /* By path inside. */
	struct strv revealed; /* Ids. */
	struct dict told;     /* What the journal has about refusals, and each masked path. */
	bool noticed;
	unsigned pasted; /* How many keys were. */

	LIST_HEAD(, filter_caller) callers;
	size_t caller_count;
};

/* masks_store.c: makes the folder, takes its lock and derives the project's key. */
int masks_open_store(struct session *s, struct masking *m, struct err *e);

/* git_filter.c: passes the git filter's questions to a guard. */
int masks_listen(struct session *s, struct err *e);
void masks_hang_up(struct masking *m); /* Once the guards are stopped. */

/* pasted.c: the operation `mask-paste`. */
void masks_paste(struct session *s, struct call *call, json_t *args);

/* A program that is woken still holds the placeholders of the keys that were pasted into it. */
void masks_remember_pasted(struct session *s, json_t *state);
int masks_recall_pasted(struct session *s, struct err *e);

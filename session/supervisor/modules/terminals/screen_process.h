/* Keeps one screen process running for a task, and believes nothing that it says. */
#pragma once

#include <sys/queue.h>

#include "base/ipc/helper.h"
#include "session/screen/messages.h"
#include "session/supervisor/core/session.h"

struct screen_process {
	LIST_ENTRY(screen_process) entry;
	struct session *session;
	int id;
	struct task *task; /* NULL once it has ended. */
	int terminal;
	unsigned short rows, cols;

	struct helper *helper;
	char *modes;
	struct event *nudge;
	int64_t quiet_until; /* One notice does for a run of losses. */
};

/* Takes terminal. */
struct screen_process *screen_process_start(struct session *s, int id, struct task *task,
					    int terminal, struct err *e);
void screen_process_free(struct screen_process *k);

/* The lines of a screen_text, as an array of strings without controls. */
json_t *screen_process_lines(const struct message *reply);

/* Keeps one screen process running for a task, and believes nothing that it says. */
#pragma once

#include <sys/queue.h>

#include "session/supervisor/session.h"

/* lines is an array of strings without controls, borrowed; NULL if the process died first. */
typedef void keeper_text_fn(void *arg, json_t *lines);

struct keeper {
	LIST_ENTRY(keeper) entry;
	struct session *session;
	int id;
	struct task *task; /* NULL once it has ended. */
	int terminal;
	unsigned short rows, cols;

	pid_t pid;
	struct channel *channel;
	bool ready, restarted, ending;
	int false_starts;
	int64_t started;
	char *modes;
	struct event *nudge;
	STAILQ_HEAD(, text_request) requests;
};

/* Takes terminal. */
struct keeper *keeper_start(struct session *s, int id, struct task *task, int terminal,
			    struct err *e);
void keeper_free(struct keeper *k);

/* Fills fds with a client's socket and frame, which are the caller's to close. */
int keeper_attach(struct keeper *k, int fds[2], struct err *e);
void keeper_input(struct keeper *k, const char *bytes, size_t size);
void keeper_text(struct keeper *k, bool history, keeper_text_fn *done, void *arg);

/*
 * Waits for what the task wrote last, and returns the screen's lines or NULL. No restart follows.
 */
json_t *keeper_last_words(struct keeper *k);

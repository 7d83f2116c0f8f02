/* Keeps one screen process running for a task, and believes nothing that it says. */
#pragma once

#include <sys/queue.h>

#include "session/supervisor/core/session.h"

/* lines is an array of strings without controls, borrowed; NULL if the process died first. */
typedef void screen_process_text_fn(void *arg, json_t *lines);

struct screen_process {
	LIST_ENTRY(screen_process) entry;
	struct session *session;
	int id;
	struct task *task; /* NULL once it has ended. */
	int terminal;
	unsigned short rows, cols;

	pid_t pid;
	struct jsonl *channel;
	bool ready, restarted, ending;
	int false_starts;
	int64_t started;
	char *modes;
	struct event *nudge;
	STAILQ_HEAD(, text_request) requests;
};

/* Takes terminal. */
struct screen_process *screen_process_start(struct session *s, int id, struct task *task,
					    int terminal, struct err *e);
void screen_process_free(struct screen_process *k);

/* Fills fds with a client's socket and frame, which are the caller's to close. */
int screen_process_attach(struct screen_process *k, int fds[2], struct err *e);
void screen_process_input(struct screen_process *k, const char *bytes, size_t size);
void screen_process_text(struct screen_process *k, bool history, screen_process_text_fn *done,
			 void *arg);

/*
 * Waits for what the task wrote last, and returns the screen's lines or NULL. No restart follows.
 */
json_t *screen_process_last_words(struct screen_process *k);

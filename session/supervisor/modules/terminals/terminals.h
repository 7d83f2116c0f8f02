/* The supervisor's side of the screens: one jailed process for each task that has a terminal. */
#pragma once

#include "session/supervisor/core/session.h"

/* Makes an environment describe the screen rather than the user's own terminal. */
void screen_environment(struct strv *env);

/* Takes terminal_fd, which is s->rows by s->cols. Task 0 is the agent. */
int screen_add(struct session *s, int task_id, struct task *task, int terminal_fd, struct err *e);

/* The task is gone. The agent's screen stays until the session ends; another's goes now. */
void screen_task_ended(struct session *s, int task_id);

/* The channel to the agent's screen, for calls. The last function drops those made with arg. */
struct channel *screen_of_agent(struct session *s, struct err *e);
bool screen_agent_reads_lines(const struct session *s); /* Its terminal is in canonical mode. */
void screen_forget_calls(struct session *s, const void *arg);

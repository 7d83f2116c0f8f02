/*
 * Joins this process's stdio and signals to a task in a sandbox, which never gets the descriptors
 * themselves. Output is filtered where it goes to a terminal, and passed byte for byte elsewhere.
 */
#pragma once

#include "session/protocol/client.h"

/* Takes the descriptors of the reply that started the task: a terminal, or three pipes, of which
 * the first and the last may be -1. */
struct relay *relay_start(struct client *client, struct event_base *loop,
			  struct jsonl_message *started, struct err *e);

/* The task has ended: writes out what it left, restores the terminal, and frees. Accepts NULL. */
void relay_finish(struct relay *relay);

/* The same, but first waits for the end of its output, which may be far behind. */
void relay_finish_whole(struct relay *relay);

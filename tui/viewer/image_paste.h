/*
 * Carries an image that the user pastes or drops into the sandbox, where the task is then given its
 * path. Only input from the user's terminal begins this, and only images are ever read.
 */
#pragma once

#include "session/protocol/client.h"

struct image_paste;

struct image_paste_owner {
	struct event_base *loop;
	struct client *client;
	const char *workspace; /* What lies there needs no copy. */
	/* `text` is to be pasted in place of the input; NULL leaves that as it was. Free it here.
	 */
	void (*done)(void *arg, const char *text);
	void (*message)(void *arg, const char *text);
	void *arg;
};

/* Both return NULL if there is nothing to carry. `done` comes later, from the loop. */
struct image_paste *image_paste_paths(const struct image_paste_owner *owner, const char *text);
struct image_paste *image_paste_clipboard(const struct image_paste_owner *owner);

void image_paste_free(struct image_paste *p); /* Accepts NULL. */

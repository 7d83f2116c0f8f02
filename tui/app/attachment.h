/* The TUI's tie to one session: its topics, and the state that goes when the session does. */
#pragma once

#include "tui/core/state.h"

void attachment_join(struct app *app, struct client *client);
void attachment_part(struct app *app); /* Leaves app->client open. */

/* Goes to another running session, or says why not. Not from within a client's callback. */
void attachment_switch(struct app *app, const char *name);

/* The sandbox has shown signs of life, so its usage is worth sampling again. */
void attachment_sample_usage(struct app *app);

/* The environment for a host program, whose PATH leaves out what this session's agent can write. */
void attachment_environment(const struct app *app, struct strv *env);

/* Whether the agent has the workspace's own directory, with no guard in front of it. */
bool attachment_is_bare(const struct app *app);

/* Ends the TUI. The session runs on. */
void attachment_leave(struct app *app);

/* What follows from the session's topics. */
#pragma once

#include "tui/core/state.h"

/* The sandbox has shown signs of life, so its usage is worth sampling again. */
void topics_sample_usage(struct app *app);

/* The environment for a host program, whose PATH leaves out what this session's agent can write. */
void topics_host_environment(const struct app *app, struct strv *env);
void topics_environment_of(const json_t *session, struct strv *env); /* From that topic alone. */

/* Whether the agent has the workspace's own directory, with no guard in front of it. */
bool topics_workspace_is_bare(const struct app *app);

/* A workspace's devcontainer.json, read as settings. None of them runs or shows anything of the
 * host's. */
#pragma once

#include "session/config/settings.h"

/* Where in the workspace it lies, or NULL if there is none. */
const char *devcontainer_find(const char *workspace);

/* Adds its settings, and to `ignored` the name of each part that is not supported. */
int devcontainer_add(struct settings *s, const char *workspace, const char *name,
		     const struct buf *bytes, struct strv *ignored, struct err *e);

/* A value of container.env, with its ${containerEnv:NAME} filled in from env. To be freed. */
char *devcontainer_expand(const char *value, const struct strv *env);

/*
 * The user's MCP servers. Their list is copied from the agent's config in the real home to the
 * private one, with placeholders for its tokens. A server named by --host-mcp runs outside instead.
 */
#pragma once

#include "session/supervisor/modules/mounts/mount_plan.h"

/* Reads the list, hands its tokens to the broker, and adds its programs to v->programs. */
int mcp_plan(struct mount_plan *v, struct err *e);

/* Adds the list to the settings that seed the private home, once the placeholders are known. */
int mcp_seed(struct session *s, struct err *e);

/* Offers a server's command to the sandbox, and leaves its stand-in in its place. */
int mcp_host(const struct mount_plan *v, const char *name, json_t *server, struct err *e);

/* The caller's variable, if text is "${NAME}", "$NAME" or "{env:NAME}". Otherwise text. */
const char *mcp_dereference(const char *text);

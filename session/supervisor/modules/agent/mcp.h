/*
 * The user's MCP servers. Their list is copied from the agent's config in the real home to the
 * private one, with placeholders for its tokens. A server named by --host-mcp runs outside instead.
 */
#pragma once

#include "session/home/messages.h"
#include "session/supervisor/modules/mounts/mount_plan.h"

/* With a number, stands for a token until the broker has made its placeholder. */
#define MCP_TOKEN "BELLGLASS_MCP_"

/* Reads the list, hands its tokens to the broker, and adds its programs to v->programs. */
int mcp_plan(struct mount_plan *v, struct err *e);

/* Adds the list to the settings that seed the private home, once the placeholders are known. */
int mcp_seed(struct session *s, struct err *e);
void mcp_free(struct session *s);

/* Offers a server's command to the sandbox, and leaves its stand-in in its place. */
int mcp_host(const struct mount_plan *v, const char *name, json_t *server, struct err *e);

/* A file of the user's: as one string, or else as JSON, which may have comments. */
json_t *mcp_read_config(const char *path, bool as_text, struct err *e);

/* While it is on, JSON values are wiped when they are freed. */
void mcp_wipe_json(bool on);

/* Puts the broker's placeholder, by way of `put`, in place of each token's name. */
void mcp_fill_in(struct session *s, char **text, void (*put)(struct buf *, const char *));

/* The HOST[:PORT] of an https URL once its variables are expanded, or NULL. Accepts NULL. */
char *mcp_endpoint(const char *url);

/* The text with the caller's variables for each ${NAME}, ${NAME:-DEFAULT} and {env:NAME}. */
char *mcp_expand(const char *text);

/* The caller's variable, if text is "${NAME}", "$NAME" or "{env:NAME}". Otherwise text. */
const char *mcp_dereference(const char *text);

/* One server, while its tokens are being taken out. */
struct mcp_masking {
	struct session *session;
	const char *name;
	char *endpoint; /* Of its URL, if it has one. */
	bool expands;   /* Its agent expands variables within strings. */
	bool provider;  /* It serves a model, and not MCP. */
};

/*
 * What takes the place of one of its strings, or NULL if that stays. `table` holds `key`, and is ""
 * for the server itself. In an array, `before` is the item before or ""; elsewhere it is NULL.
 */
char *mcp_mask(const struct mcp_masking *c, const char *table, const char *key, const char *before,
	       const char *text);

/* What takes the place of a key that is sent in that header. */
char *mcp_mask_key(const struct mcp_masking *c, const char *header, const char *key);

/* The servers in a TOML file's top-level table `list`, with their strings and no other values. */
json_t *mcp_toml_outline(const char *text, const char *list, struct err *e);

/* Copies the server that out->key names, masked. */
void mcp_toml_copy(const char *text, struct mcp_masking *masking, struct seed_table *out);

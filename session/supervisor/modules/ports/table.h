/* A session's forwarded ports. Each change is journalled. */
#pragma once

#include "session/supervisor/modules/ports/forward.h"

struct ports {
	TAILQ_HEAD(, forward) forwards;
	size_t bridge_count;
	uint16_t *listening; /* The ports inside, as the sandbox last gave them. */
	size_t listening_count;
	struct proposals *proposals;
};

/* Why this session can forward no port, or NULL. */
const char *table_obstacle(const struct session *s);

/* The first of a kind for that port of the sandbox's, or NULL. */
struct forward *table_find(const struct session *s, enum forward_kind kind, unsigned short port);
bool table_publishes(const struct session *s, unsigned short port); /* On any machine. */

/*
 * What is forwarded already is no error. `done` comes before it returns, except for a host port
 * without may_wait, which is for the module's start.
 */
void table_add(struct session *s, enum forward_kind kind, unsigned short host_port,
	       unsigned short port, bool may_wait, forward_done *done, void *arg);
void table_remove(struct session *s, struct forward *f);

void table_set_listening(struct session *s, const uint16_t *ports, size_t count);
bool table_is_listening(const struct session *s, unsigned short port);

json_t *table_describe(const struct forward *f);

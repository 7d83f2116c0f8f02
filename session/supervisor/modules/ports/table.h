/* A session's forwarded ports. Each change is journalled. */
#pragma once

#include "session/supervisor/modules/ports/forward.h"

struct ports {
	TAILQ_HEAD(, forward) forwards;
	size_t bridge_count;
	struct proposals *proposals;
};

/* Why this session can forward no port, or NULL. */
const char *table_obstacle(const struct session *s);

/* The first of a kind for that port of the sandbox's, or NULL. */
struct forward *table_find(const struct session *s, enum forward_kind kind, unsigned short port);

/* What is forwarded already is no error. */
struct forward *table_add(struct session *s, enum forward_kind kind, unsigned short host_port,
			  unsigned short port, struct err *e);
void table_remove(struct session *s, struct forward *f);

json_t *table_describe(const struct forward *f);

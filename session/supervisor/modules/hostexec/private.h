/* Shared by the offers and the runs. */
#pragma once

#include <sys/queue.h>

#include "session/supervisor/modules/hostexec/hostexec.h"

struct offer {
	char *line; /* What the sandbox must say, as host_spell gives it. */
	struct strv argv, env;
	char *dir;
	bool ask;
};

struct host_commands {
	struct offer *offers;
	size_t count, room;
	/* Holds bellglass-host and its links: on the host, and in the sandbox. */
	char *folder, *inside;
	unsigned short port;
	char token[33];
	LIST_HEAD(, run) runs;
	size_t run_count;
};

/* The words as a shell would take them, to be freed. */
char *host_spell(const struct strv *words);

/* Takes a connection from bellglass-host. */
void host_accept(void *session, int sock);
void host_end_runs(struct host_commands *h);

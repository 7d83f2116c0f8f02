/* Shared by the offers and the runs. */
#pragma once

#include <sys/queue.h>

#include "session/supervisor/modules/hostexec/hostexec.h"

struct offer {
	struct strv words; /* What the sandbox must say. */
	struct strv argv, env;
	char *dir;
	bool ask;
};

struct host_commands {
	struct offer *offers;
	size_t count, room;
	char *folder,
		*inside; /* Holds bellglass-host and its links: on the host, and in the sandbox. */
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

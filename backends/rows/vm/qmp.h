/* QEMU's machine protocol, one command at a time. Replies are capped, and waits have a deadline. */
#pragma once

#include "base/js.h"

struct qmp {
	int sock;
	struct buf *heard; /* What has come and is not yet a whole line. */
	int patience_ms;
};

/* Reads the greeting and enters command mode. Returns QEMU's version, to be freed. */
char *qmp_greet(const struct qmp *q, struct err *e);

/* Takes arguments, which may be NULL. fd goes along unless it is -1. */
int qmp_run(const struct qmp *q, const char *command, json_t *arguments, int fd, struct err *e);

/* The same for a command that starts a migration, whose end it waits for. */
int qmp_migrate(const struct qmp *q, const char *command, const char *uri, struct err *e);

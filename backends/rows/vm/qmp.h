/* QEMU's machine protocol, one command at a time. Replies are capped, and waits have a deadline. */
#pragma once

#include "backends/rows/vm/vm.h"

/* Reads the greeting and enters command mode. Returns QEMU's version, to be freed. */
char *qmp_greet(struct vm *m, struct err *e);

/* Takes arguments, which may be NULL. fd goes along unless it is -1. */
int qmp_run(struct vm *m, const char *command, json_t *arguments, int fd, struct err *e);

/* The same for a command that starts a migration, whose end it waits for. */
int qmp_migrate(struct vm *m, const char *command, const char *uri, struct err *e);

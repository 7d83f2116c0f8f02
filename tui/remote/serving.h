/*
 * This process as a subcommand that `serve` runs for a user on another machine. That machine has
 * the window and the vault. It is sent the events `started` {name}, `window` {name, stream} and
 * `borrow` {names, key}, and answers the last with the operation `lend` {entries} or {error}.
 */
#pragma once

#include "session/protocol/client.h"

/* It has "ROWS COLS BY_NAME HOST", which the functions below give. */
#define SERVING_VARIABLE "BELLGLASS_SERVING"
enum { SERVING_SOCKET = 3 };

/* First thing in main. No child inherits it. */
void serving_begin(void);

/* This machine's name over there, or NULL unless this process is served. */
const char *serving_host(void);
bool serving_by_name(void); /* The user wrote HOST:NAME, and no --host. */
void serving_started(const struct client *c);

/* The rest need it to be served. */
void serving_pane_size(unsigned short *rows, unsigned short *cols);

/* Hands the connection to the window over there, and closes it here. */
int serving_show(struct client **c, struct err *e);

/* As vault_before_start, but *key yields what the broker's loan.h reads. */
int serving_borrow(const struct strv *names, int *key, struct err *e);

/*
 * This process as a subcommand that `serve` runs for a user on another machine. That machine has
 * the window and the vault. It is sent the events `started` {name}, `window` {name, stream} and
 * `borrow` {names, key}, and answers the last with the operation `lend` {entries} or {error}.
 */
#pragma once

#include "session/protocol/client.h"

/* It has "ROWS COLS HOST": the size of the agent's pane, and this machine's name over there. */
#define SERVING_VARIABLE "BELLGLASS_SERVING"
enum { SERVING_SOCKET = 3 };

/* First thing in main. No child inherits it. */
void serving_begin(void);

/* NULL unless this process is served. The rest need it to be, but for serving_started. */
const char *serving_host(void);

void serving_pane_size(unsigned short *rows, unsigned short *cols);
void serving_started(const struct client *c);

/* Hands the connection to the window over there, and closes it here. */
int serving_show(struct client **c, struct err *e);

/* As vault_before_start, but *key yields what the broker's loan.h reads. */
int serving_borrow(const struct strv *names, int *key, struct err *e);

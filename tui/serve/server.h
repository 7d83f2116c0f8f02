/*
 * `bellglass serve`: this machine's end of a link from `--host`, as tui/remote/wire.h describes it.
 * One process keeps each link, and outlives the ssh that started it until the other side ends the
 * link or has stayed away too long. Each later ssh hands it a new carrier, over a private socket.
 */
#pragma once

#include <stdbool.h>

#include "base/err.h"

/* Lends standard input and output to the link of that name, until it is done with them. */
int server_stdio(const char *link, bool resume, struct err *e);

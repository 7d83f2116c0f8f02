/* Clients whose other end is on another machine. What they are sent is checked first. */
#pragma once

#include "tui/remote/remote.h"

/* Takes sock, a stream of that machine's. If it is -1, the client is soon lost. */
struct client *remote_client_over(struct remote *r, const char *name, int sock);

/* A NULL name is that directory's latest. Only with `ended` is a session served that has ended. */
struct client *remote_client_open(struct remote *r, const char *name, bool ended);

/* For a client that was opened by name. With `or_any`, another port does if that one is taken. */
int remote_client_publish(struct client *c, unsigned short *host_port, unsigned short port,
			  bool or_any, struct err *e);

struct remote *remote_client_host(const struct client *c); /* NULL for a session here, or NULL. */

/* After a client was lost: if that machine or the link is the cause, says so in e and is true. */
bool remote_client_explain(const struct client *c, struct err *e);

/* The present directory as a path from the home directory, or NULL. */
char *remote_client_directory(void);

/*
 * What this machine would do if the user allowed that request: release its `secret`, or listen on
 * its `port`. These give NULL and 0 otherwise. Such a request cannot change, and is worded on this
 * machine, which adds the member `here` to say what it would do.
 */
const char *remote_client_secret(const json_t *request);
unsigned short remote_client_port(const json_t *request);

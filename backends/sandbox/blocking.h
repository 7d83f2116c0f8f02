/* Calls that hold up the event loop. Use those of sandbox.h instead. */
#pragma once

#include "backends/sandbox/sandbox.h"

bool sandbox_who_blocking(struct sandbox *box, int protocol, const struct sockaddr *from,
			  const struct sockaddr *to, struct sandbox_program *out);
int sandbox_dial_blocking(struct sandbox *box, unsigned short port, struct err *e);
void sandbox_ports_blocking(struct sandbox *box, json_t *out);
int sandbox_open_files_blocking(struct sandbox *box, const char *dir, json_t *out, struct err *e);
json_t *sandbox_activity_blocking(struct sandbox *box);
void sandbox_pids(struct sandbox *box, json_t *out);

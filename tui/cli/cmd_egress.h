/* The parts of pending and approve that are the same for a session on another machine. */
#pragma once

#include "session/protocol/client.h"
#include "tui/cli/command.h"

int egress_print_pending(const struct args *args, const json_t *list, struct err *e);

/* Fills the operation's arguments. Returns 0 or EXIT_USAGE. */
int egress_read_answer(const struct args *args, json_t *fields, struct err *e);

/* On a terminal, shows a held write and asks. */
int egress_confirm_answer(const struct args *args, struct client *client, const json_t *fields,
			  struct err *e);

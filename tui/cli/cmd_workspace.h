/* What the files of the checkpoint subcommands share. */
#pragma once

#include "tui/cli/command.h"

/*
 * Puts a word into the request as a checkpoint's number, if it was given. Returns 0 or EXIT_USAGE.
 */
int workspace_set_number(const struct args *args, size_t index, json_t *request, const char *key,
			 struct err *e);

/* Puts paths into the request as an array, relative to the workspace. Nothing if there are none. */
struct client;
int workspace_add_paths(struct client *client, const struct strv *paths, json_t *request,
			const char *key, struct err *e);

extern const struct flag workspace_diff_flags[];
int workspace_diff(const struct args *args, struct err *e);

/* Prints a patch: byte for byte, or on a terminal in colour with the agent's bytes escaped. */
int workspace_print_patch(int fd, struct err *e);

/* Prints the change of a held write, indented, and escaped wherever it goes. */
int workspace_print_held(const json_t *request, struct err *e);

int workspace_rollback(const struct args *args, struct err *e);
int workspace_restore(const struct args *args, struct err *e); /* undo, apply and discard. */

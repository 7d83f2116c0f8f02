/*
 * Subcommands. A row holds the name, usage and handler, and feeds help, the manual and completion.
 */
#pragma once

#include "base/js.h"

enum { EXIT_USAGE = 2, EXIT_BELLGLASS = 125 };

/* Tables of these end with a NULL name. */
struct flag {
	const char *name;  /* "json" for --json, "m" for -m. */
	const char *value; /* Its value's name in help, or NULL if it takes none. */
	const char *help;
};

extern const struct flag json_flags[]; /* --json alone. */

/* A parsed command line. Flags may stand anywhere before "--". */
struct args {
	const struct command *command;
	struct strv words;         /* What is no flag. */
	struct strv rest;          /* What follows "--". */
	struct strv flags, values; /* In step, as they were given. */
};

struct command {
	const char *name;  /* "diff", or two words: "vault add". */
	const char *usage; /* What follows the name, without flags: "[S] [N [M]]". */
	const char *help;  /* One line. */
	const char *example;
	const struct flag *flags; /* May be NULL. --help is always there. */
	size_t least, most;       /* How many words it takes. */
	bool takes_rest;          /* Otherwise what follows "--" counts as words. */
	bool raw;                 /* Its words are not parsed here, and count for no limit. */

	/* Returns the exit status, or -1 for status 1. Whatever it leaves in e is printed. */
	int (*run)(const struct args *args, struct err *e);
};

/* Each ends with a NULL name. */
extern const struct command run_commands[], fork_commands[], hibernate_commands[], board_commands[],
	help_commands[], demo_commands[], manual_commands[], complete_commands[],
	session_commands[], egress_commands[], port_commands[], show_commands[], review_commands[],
	vault_commands[], workspace_commands[], guard_commands[], index_commands[],
	commit_commands[], vault_import_commands[], matrix_commands[], config_commands[],
	doctor_commands[], image_commands[], interface_commands[];

const struct command *command_at(size_t index); /* NULL past the end. */

/* The subcommand that the first *used words name, or NULL. */
const struct command *command_find(char *const words[], size_t *used);

/* Adds the second word of each subcommand whose first is `word`. */
void command_group(const char *word, struct strv *members);

/* The subcommand that a mistyped word may mean, to be freed; or NULL. */
char *command_guess(const char *word);

/* Parses the words after a subcommand's name, runs it, and returns the exit status. */
int command_run(const struct command *command, char *const words[], struct err *e);

bool args_has(const struct args *args, const char *flag);
const char *args_value(const struct args *args, const char *flag); /* The last given, or NULL. */
void args_values(const struct args *args, const char *flag, struct strv *out);
const char *args_word(const struct args *args, size_t index); /* NULL past the end. */
const char *args_last(const struct args *args);

/* The session that a first word names, if there are more words than the command needs; or NULL. */
const char *args_session(const struct args *args);

/* If the flag was given, adds its value to the settings as `key`. */
struct settings;
int args_setting(const struct args *args, const char *flag, struct settings *settings,
		 const char *key, struct err *e);

/* Fills e, with the command's usage after it, and returns EXIT_USAGE. */
PRINTF(3, 4) int args_misuse(const struct args *args, struct err *e, const char *fmt, ...);

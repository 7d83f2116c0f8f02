/* `bellglass --host NAME ...`, and what its files share. */
#pragma once

#include "secrets/secret.h"
#include "tui/cli/command.h"
#include "tui/remote/remote_client.h"

extern const struct command remote_commands[];

/* Runs a command line on the machine that it names, or else with `here`. Returns the exit status.
 */
int cmd_remote_dispatch(char *const words[], int (*here)(char *const words[], struct err *e),
			struct err *e);

/* A secret that the command line grants. */
struct granted {
	struct granted *next;
	json_t *description;
	struct secret *value;
};

/* One command line for another machine. */
struct visit {
	const char *host;
	struct event_base *loop;
	struct settings *settings; /* This machine's own. */
	struct remote *remote;     /* NULL until visit_connect. */

	struct strv argv;    /* What is left for that machine. */
	struct strv offered; /* The vault entries that it names. */
	struct granted *granted;
	struct strv ports;    /* To publish here. */
	json_t *recording;    /* The file of --record, or NULL. */
	bool starts;          /* It may start a session, and so fails with EXIT_BELLGLASS. */
	bool by_name;         /* It has HOST:NAME, and no --host. */
	bool names_workspace; /* With -C. */
	bool windowless;      /* Its options say so. */
};

int visit_connect(struct visit *v, struct err *e);

/* visit_options.c: takes what concerns this machine out of the options, and unlocks what they
 * grant. */
int visit_read_options(struct visit *v, const char *subcommand, char *const words[], struct err *e);
/* The answer to the event `borrow`. */
json_t *visit_lend(const struct visit *v, const json_t *asked);
struct secret *visit_unlock(const struct visit *v, struct err *e);

/* visit_command.c: runs argv over there, and then the window if that asks for one. */
int visit_run(struct visit *v, const char *subcommand, struct err *e);

/* visit_requests.c: subcommands that run here, because they may release a secret or open a port. */
int visit_pending(struct visit *v, const struct args *args, struct err *e);
int visit_approve(struct visit *v, const struct args *args, struct err *e);
int visit_publish(struct visit *v, const struct args *args, struct err *e);

/* What the files of the agent module share. */
#pragma once

#include "backends/image/image.h"
#include "base/dict.h"
#include "base/ipc/helper.h"
#include "session/home/messages.h"
#include "session/supervisor/modules/mounts/mount_plan.h"

/* MCP servers as an agent will get them: by name for a JSON file, or as text for TOML. */
struct server_list {
	const struct setting *first; /* The mcp.from that names their place. */
	char *file;
	json_t *servers;
	struct seed_table *tables;
	size_t table_count;
};

struct setup {
	struct image image;
	struct dotfiles *dotfiles;
	struct dict logins; /* For each, what it started from. */
	int logins_open;    /* See login_sweep.c. */
	struct strv home_at_start;
	json_t *carried;     /* The text of each file of settings, by its path below the home. */
	struct strv aliases; /* TOKEN=VARIABLE, where those give a variable of the profile's. */

	struct server_list *lists; /* One for each agent. */
	size_t list_count;
	struct strv server_env; /* The variables that they name. */
	unsigned token_count;
};

/* Steps of the mount plan. */
int package_config_plan(struct mount_plan *v, struct err *e);
int ssh_config_plan(struct mount_plan *v, struct err *e);
int git_config_plan(struct mount_plan *v, struct err *e);

/* Fills s->plan.env: from the allow-list if the row contains, else with all of the caller's. */
void environment_plan(struct session *s);

/*
 * Every setting in order, as {scope, origin, key, value}; of the repository's own, only those about
 * filters. The value is null for a bare key, and absolute for an include. `folder` is git's in the
 * XDG directory. NULL if git cannot tell.
 */
json_t *git_settings(struct mount_plan *v, const char *folder);

/* Appends a setting in git's syntax. `value` may be NULL. */
void git_settings_put(struct buf *out, const char *key, const char *value);

/* bellglass-home, from the first call to the end of a step. So a plain shell never runs it. */
struct home_helper {
	struct session *session;
	const char *path; /* Of the private home. Without one, there is nothing to ask. */
	struct helper *helper;
	struct err failure;
};

/* Waits, so it is for before the loop runs, and after. Returns the reply, for message_free. */
void *home_helper_call(struct home_helper *h, struct message m, layout_fn *reply, struct err *e);

/* Refuses a [file] section whose name is no path below the home. */
int seed_check(const struct settings *settings, struct err *e);

/* Runs once the plan's environment, placeholders and all, is complete. */
int seed_write(struct home_helper *h, struct err *e);

/* Appends text as it would stand between double quotes in JSON, TOML or YAML. */
void seed_put_escaped(struct buf *out, const char *text);

/* Gives the home its shared logins. At the end, shares what may be, and removes the rest. */
void logins_bring_in(struct home_helper *h);
void logins_send_out(struct home_helper *h, json_t *summary);

/* Cleans up after sessions that crashed, and notes that this one has logins until it ends. */
void login_sweep_begin(struct session *s);
void login_sweep_end(struct session *s);

/* Where the shared copy of a login file is, and replacing it with what a descriptor holds. */
char *logins_shared_path(const struct session *s, const char *path, struct err *e);
int logins_share(int draft, const char *path, struct err *e);

enum token_place {
	TOKENS_SHARED, /* The shared copy, and those made from it. */
	TOKENS_OWN,
	TOKENS_KEPT, /* The private home's too, at the end and for --keep-login. */
};

/* Moves real tokens out of each login.*.file. */
void token_files_clean(struct home_helper *h, enum token_place place);

/* Notes what the home holds at the start, and at the end names what will not last. */
void left_behind_watch(struct session *s);
void left_behind_report(struct session *s, json_t *summary);

/* A notice that is in the summary too, if there is one: a window has closed by then. */
void left_behind_say(struct session *s, json_t *summary, const char *sentence);

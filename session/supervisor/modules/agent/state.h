/* What the setup module keeps while a session runs. */
#pragma once

#include "backends/image/image.h"
#include "session/home/messages.h"
#include "session/supervisor/modules/mounts/mount_plan.h"

struct setup {
	struct image image;
	struct strv logins; /* The login files that the private home had at the start. */

	/* MCP servers as the agent will get them: by name for a JSON file, or as text for TOML. */
	char *server_file;
	json_t *servers;
	struct seed_table *tables;
	size_t table_count;
	struct strv server_env; /* The variables that they name. */
	unsigned token_count;
};

/* Steps of the mount plan. */
int mirrors_plan(struct mount_plan *v, struct err *e);
int identity_plan(struct mount_plan *v, struct err *e);

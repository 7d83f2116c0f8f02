/* What the setup module keeps while a session runs. */
#pragma once

#include "backends/image/image.h"
#include "session/supervisor/core/session.h"

struct setup {
	struct image image;
	json_t *servers;    /* MCP servers by name, as the agent will get them. */
	struct strv logins; /* The login files that the private home had at the start. */
};

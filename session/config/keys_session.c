/* The keys of a session as a whole. */
#include "session/config/schema.h"
#include "session/records/registry.h"

const struct setting_spec session_keys[] = {
	{ "session.workspace", "C", "DIR", "The workspace; by default the current directory",
	  SETTING_PATH, .option_only = true },
	{ "session.name", "name", "NAME", "The session's name; by default from the workspace",
	  SETTING_TEXT, .check = registry_check_name, .option_only = true },
	{ "session.headless", "headless", NULL, "No screen: relay stdin, stdout and stderr",
	  SETTING_BOOL, .option_only = true },
	{ "session.detach", "detach", NULL, "Start in the background and print the session's name",
	  SETTING_BOOL, .option_only = true },
	{ "session.timeout", "timeout", "TIME", "Take a checkpoint and stop after this long",
	  .type = SETTING_TIME },
	{ "session.notify", "notify", "CMD",
	  "Run this on each request and at exit, with the event as JSON on stdin",
	  .type = SETTING_TEXT },
	{ 0 },
};

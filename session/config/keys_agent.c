/* The keys that say what the agent is given: variables, files and its home. */
#include <string.h>

#include "base/mem.h"
#include "base/paths.h"
#include "session/config/schema.h"

static int check_variable(const char *value, struct err *e)
{
	size_t size =
		strspn(value, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_");

	if (size == 0 || (value[size] && value[size] != '='))
		return err_set(e, 0,
			       "write NAME or NAME=VALUE, with letters, digits and _ in NAME");
	return 0;
}

static int check_assignment(const char *value, struct err *e)
{
	return *value != '=' && strchr(value, '=') ? 0 : err_set(e, 0, "write NAME=VALUE");
}

int schema_check_home_path(const char *path, struct err *e)
{
	AUTO_STRV struct strv parts = { 0 };

	strv_split(&parts, path, "/");
	if (strchr("/~", *path) || !*paths_last(path) || strv_has(&parts, "..") ||
	    strv_has(&parts, "."))
		return err_set(e, 0,
			       "'%.200s' must be a path below the home directory, such as "
			       ".config/tool",
			       path);
	return 0;
}

static int check_mcp_source(const char *value, struct err *e)
{
	AUTO_FREE char *path = xstrndup(value, strcspn(value, " \t"));

	if (!value[strlen(path)])
		return err_set(e, 0, "write a file and a member, such as .tool.json mcpServers");
	return schema_check_home_path(path, e);
}

static int check_home_file(const char *value, struct err *e)
{
	AUTO_FREE char *path = xstrndup(value, strcspn(value, " \t"));

	return schema_check_home_path(path, e) < 0 ? -1 : schema_check_home_path(value, e);
}

static int check_member(const char *value, struct err *e)
{
	if (!strpbrk(value, " \t"))
		return err_set(e, 0, "write a member and its value, such as ui/theme dark");
	return 0;
}

const struct setting_spec agent_keys[] = {
	{ "agent.profile", "profile", "NAME",
	  "The agent's profile, or none. Default: COMMAND's name", .type = SETTING_TEXT },
	{ "sandbox.env", "env", "NAME[=VALUE]", "Pass a variable", .many = true,
	  .check = check_variable },
	{ "sandbox.ro", "ro", "PATH", "Show a path, read-only", SETTING_PATH, .many = true },
	{ "sandbox.rw", "rw", "PATH", "Show a path, writable", SETTING_PATH, .many = true },
	{ "sandbox.hide", "hide", "PATH", "Hide a path", SETTING_PATH, .many = true },
	{ "sandbox.image", "image", "IMAGE",
	  "The root filesystem: a path, an imported image or a registry reference",
	  .type = SETTING_TEXT },
	{ "sandbox.keep-layer", NULL, NULL, "Keep what is written over the image for the project",
	  SETTING_BOOL, .fallback = "true" },
	{ "container.env", NULL, "NAME=VALUE", "Set a variable, on a row that contains",
	  .many = true, .check = check_assignment },
	{ "container.create", NULL, "CMD", "Run this inside, before a workspace's first agent",
	  .many = true },
	{ "container.start", NULL, "CMD", "Run this inside, before each agent", .many = true },
	{ "dotenv.hide", NULL, "GLOB", "Variables of .env files that always get a placeholder",
	  .many = true },
	{ "dotenv.show", NULL, "GLOB", "Variables of .env files that keep their real value",
	  .many = true },
	{ "dotenv.file", NULL, "PATH", "One more file to treat as a .env file", SETTING_PATH,
	  .many = true },
	{ "dotenv.skip", NULL, "GLOB", "The .env files to leave as they are", .many = true },
	{ "mcp.outside", "host-mcp", "NAME", "Run this MCP server outside the sandbox",
	  .many = true },
	{ "mcp.from", NULL, "FILE MEMBER", "Where in your home the agent lists its MCP servers",
	  .many = true, .check = check_mcp_source },
	{ "mcp.*.host", NULL, "RULE", "Where that MCP server's tokens may be sent", .many = true,
	  .check = schema_check_secret_host },
	{ "mcp.*.show", NULL, "NAME",
	  "A variable or header of that server that keeps its real value", .many = true },
	{ "home.login", NULL, "FILE [MEMBER]",
	  "A login in the private home that all projects share", .many = true,
	  .check = check_home_file },
	{ "home.keep-login", "keep-login", NULL,
	  "Share the login that this session ends with, however it was made", SETTING_BOOL,
	  .option_only = true },
	{ "home.keep-all", "keep-home", NULL,
	  "Work in the project's home, from which later shells start", .type = SETTING_BOOL },
	{ "home.copy", NULL, "PATH [MEMBER...]",
	  "Copy this part of your home to the private one, masked", .many = true,
	  .check = check_home_file },
	{ "home.omit", NULL, "FILE MEMBER", "A setting that is left out of such a copy",
	  .many = true, .check = check_mcp_source },
	{ "home.follow", NULL, "NAME", "A setting whose value is a path that the agent needs",
	  .many = true },
	{ "home.keep", NULL, "PATH", "A folder of the private home that lasts between sessions",
	  .many = true, .check = schema_check_home_path },
	{ "home.keep-file", NULL, "PATH", "A file of the private home that lasts between sessions",
	  .many = true, .check = schema_check_home_path },
	{ "home.show", NULL, "PATH", "Show this part of your home in the private one, read-only",
	  .many = true, .check = schema_check_home_path },
	{ "file.*.line", NULL, "TEXT",
	  "A line of a file that is made in the private home if missing", .many = true },
	{ "file.*.set", NULL, "MEMBER VALUE",
	  "Set a member of a JSON or TOML file in the private home", .many = true,
	  .check = check_member },
	{ "file.*.default", NULL, "MEMBER VALUE", "Set such a member only if it is missing",
	  .many = true, .check = check_member },
	{ "file.*.needs", NULL, "NAME", "Set its members only if the agent has this variable",
	  .many = true },
	{ 0 },
};

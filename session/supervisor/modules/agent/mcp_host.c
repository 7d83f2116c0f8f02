/* MCP servers that run outside. None may run code that the agent can change. */
#include <string.h>

#include "base/mem.h"
#include "session/supervisor/modules/agent/mcp.h"
#include "session/supervisor/modules/hostexec/hostexec.h"

/* The workspace itself is a fair argument, as the folder to serve. */
static int check_arguments(const struct mount_plan *v, const struct strv *argv, struct err *e)
{
	for (size_t i = 0; i < argv->count; i++) {
		const char *word = argv->items[i];
		AUTO_FREE char *path =
			*word == '/' ? xstrdup(word) : xasprintf("%s/%s", v->home, word);
		AUTO_FREE char *real = realpath(path, NULL);

		if (real && (mount_plan_writable(v, real) || mount_plan_writable(v, path)) &&
		    !strv_has(&v->writable, real))
			return err_set(e, 0, "it uses %s, which the agent can change", word);
	}
	return 0;
}

static void read_variables(const json_t *server, struct strv *env)
{
	json_t *own = json_object_get(server, "env"), *value;
	const char *name;
	size_t i;

	/* Codex names the caller's variables that a server gets. The broker may take them later. */
	json_array_foreach (json_object_get(server, "env_vars"), i, value)
		if ((name = json_string_value(value)))
			strv_setenv(env, name, getenv(name));
	if (!own)
		own = json_object_get(server, "environment");
	json_object_foreach (own, name, value)
		if (json_is_string(value))
			strv_setenv(env, name, mcp_dereference(json_string_value(value)));
}

int mcp_host(const struct mount_plan *v, const char *name, json_t *server, struct err *e)
{
	const json_t *command = json_object_get(server, "command");
	bool one_list = json_is_array(command);
	AUTO_FREE char *called = xasprintf("mcp-%s", name);
	AUTO_STRV struct strv argv = { 0 };
	AUTO_STRV struct strv env = { 0 };

	if (json_is_string(command))
		strv_add(&argv, json_string_value(command));
	js_to_strv(one_list ? command : json_object_get(server, "args"), &argv);
	if (!command || !argv.count)
		return err_set(e, 0,
			       "it has no command to run; a remote server needs no --host-mcp");
	if (strchr(name, '/'))
		return err_set(e, 0, "give it a name without a slash");
	if (check_arguments(v, &argv, e) < 0)
		return -1;
	read_variables(server, &env);

	/* In the workspace, a runner such as npx would take the agent's code. */
	const struct host_offer offer = {
		.name = called, .argv = argv.items, .env = env.items, .dir = v->home
	};
	AUTO_FREE char *inside = host_offer(v->session, &offer, e);

	if (!inside)
		return -1;
	json_object_clear(server);
	json_object_update_new(server,
			       one_list ? json_pack("{ss,s[s]}", "type", "local", "command", inside)
					: json_pack("{ss}", "command", inside));
	session_notice(v->session, "MCP server %s runs outside the sandbox, with your rights",
		       name);
	return 0;
}

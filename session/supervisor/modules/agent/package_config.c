/* The configuration of the user's package tools: their files, and their variables. */
#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "secrets/dotenv.h"
#include "session/policy/mask.h"
#include "session/supervisor/modules/agent/private.h"
#include "session/supervisor/modules/mounts/dotfiles.h"

/* If the variable is set, its value stands for the first `replaced` part of the path. */
static const struct source {
	const char *below, *variable, *replaced;
} sources[] = {
	{ ".npmrc", "NPM_CONFIG_USERCONFIG", ".npmrc" },
	{ ".yarnrc", NULL, NULL },
	{ ".yarnrc.yml", NULL, NULL },
	{ ".config/pnpm/rc", "XDG_CONFIG_HOME", ".config" },
	{ ".config/pnpm/config.yaml", "XDG_CONFIG_HOME", ".config" },
	{ ".config/pip/pip.conf", "XDG_CONFIG_HOME", ".config" },
	{ ".pip/pip.conf", NULL, NULL },
	{ ".config/uv/uv.toml", "XDG_CONFIG_HOME", ".config" },
	{ ".cargo/config.toml", "CARGO_HOME", ".cargo" },
	{ ".cargo/config", "CARGO_HOME", ".cargo" },
	{ ".config/go/env", "XDG_CONFIG_HOME", ".config" },
};

#define VARIABLES                                                                                  \
	"@(npm_config_*|pip_*|uv_*|yarn_*|cargo_*|go@(proxy|private|sumdb|nosumdb|noproxy))"
#define PROXIES "?(*[-_.]|http|https)proxy"
#define AUTHORITIES "?(*[-_.])@(ca|ca[[]]|cafile|cainfo|cert|*cafilepath)"
#define CERTIFICATES "?(*:)@(certfile|keyfile|client?cert|https@(cert|key)filepath)"
#define WRITTEN "@(cache|*@(cache|store|target|global|state)?(?)@(dir|folder)|go?(mod)cache|tmp)"
#define READ "@(find?links|constraint|directory|local-registry|init?module)"

static bool is(const char *pattern, const char *key)
{
	return fnmatch(pattern, key, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

static bool can_write(const struct mount_plan *v, const char *path)
{
	const struct mount *over = launch_mount_over(v->plan, path);

	return over && over->kind != MOUNT_RO;
}

/* Why a setting would break the tool inside, or NULL. */
static const char *objection(const struct mount_plan *v, const char *key, const char *value)
{
	if (is(PROXIES, key))
		return "all traffic goes through the gate";
	if (is(AUTHORITIES, key))
		return "give that CA with --upstream-ca";
	if (is(CERTIFICATES, key))
		return "the gate presents no client certificate";
	if (is("?(*:)tokenhelper", key))
		return "give a token with --grant";
	if (is(WRITTEN, key) && *value == '/' && !can_write(v, value))
		return "give that directory with --rw";
	return NULL;
}

/* In each of these formats a line starts with its key. Returns whether to keep the line. */
static bool take_line(struct mount_plan *v, const char *path, const char *real, const char *line)
{
	const char *start = line + strspn(line, " \t\"");
	size_t size = strcspn(start, " \t\"=");
	AUTO_FREE char *key = xstrndup(start, size - (size && start[size - 1] == ':'));
	const char *rest = start + size + strspn(start + size, " \t\"'=:[");
	AUTO_FREE char *value = xstrndup(rest, strcspn(rest, "\"'"));
	const char *why = objection(v, key, text_trim(value));

	/* Yarn 1 puts no sign between a key and its value, so masking would not see one. */
	if (text_ends(path, ".yarnrc") && dotenv_name_is_secret(key) &&
	    !dotenv_is_plain(value, strlen(value))) {
		dotfiles_miss(v, "a login in %s is left out: keep it in ~/.npmrc", path);
		return false;
	}
	if (!size || strchr("#;", *key))
		return true;
	if (why) {
		dotfiles_miss(v, "%s in %s is left out: %s",
			      strrchr(key, ':') ? strrchr(key, ':') + 1 : key, path, why);
		return false;
	}
	if (is(READ, key))
		dotfiles_path(v, real, key, value);
	else if (!is("*credential-provider*", key))
		dotfiles_command(v, real, rest);
	return true;
}

static char *host_path(const struct mount_plan *v, const struct source *s)
{
	const char *moved = s->variable ? getenv(s->variable) : NULL;
	const char *pip = text_ends(s->below, "pip.conf") ? getenv("PIP_CONFIG_FILE") : NULL;

	/* It takes the place of both of pip's files. */
	if (pip && *pip == '/' && access(pip, F_OK) == 0)
		return xstrdup(pip);
	return moved && *moved == '/' ? xasprintf("%s%s", moved, s->below + strlen(s->replaced))
				      : xasprintf("%s/%s", v->home, s->below);
}

static int carry_source(struct mount_plan *v, const struct source *s, struct err *e)
{
	AUTO_FREE char *path = host_path(v, s);
	AUTO_FREE char *real = NULL, *text = dotfiles_read(v, path, &real);
	AUTO_FREE char *masked = text ? dotfiles_mask(v, path, MASK_SETTINGS, text) : NULL;
	AUTO_BUF struct buf kept = { 0 };

	for (char *rest = masked, *line; (line = strsep(&rest, "\n"));)
		if (take_line(v, path, real, line))
			buf_printf(&kept, "%s%s", line, rest ? "\n" : "");
	return dotfiles_link(v, s->below, text ? buf_text(&kept) : NULL, e);
}

/* A path is the host's, and a token enters only by a grant. */
static void carry_variable(struct mount_plan *v, const char *entry)
{
	AUTO_FREE char *name = xstrndup(entry, strcspn(entry, "="));
	const char *value = is(VARIABLES, name) ? getenv(name) : NULL;

	if (!value || strspn(value, "/~") || dotenv_name_is_secret(name) ||
	    objection(v, name, value) || strv_getenv(&v->plan->env, name))
		return;

	AUTO_FREE char *masked = dotfiles_mask(v, "your environment", MASK_SETTINGS, entry);

	/* A URL's user, with no password after it, may be a token of any shape. */
	if (strcmp(masked, entry) == 0 && is("*://*([!/:])@*", value))
		dotfiles_miss(v, "%s is left out: its URL has a login; pass it with --env", name);
	else if (text_starts(masked, name))
		strv_add(&v->plan->env, masked);
}

int package_config_plan(struct mount_plan *v, struct err *e)
{
	for (char **entry = environ; *entry; entry++)
		carry_variable(v, *entry);
	for (size_t i = 0; i < COUNT(sources); i++)
		if (carry_source(v, &sources[i], e) < 0)
			return -1;
	return 0;
}

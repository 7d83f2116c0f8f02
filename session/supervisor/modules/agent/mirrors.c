/*
 * Where the user's package tools fetch from, so that a company's mirror is used inside too. Their
 * config files also hold tokens, so only the lines that name a registry are shown.
 */
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>

#include "base/fd.h"
#include "base/mem.h"
#include "secrets/dotenv.h"
#include "session/supervisor/modules/agent/private.h"

static const struct {
	const char *file, *keys;
} sources[] = {
	{ ".npmrc", "@(registry|@*:registry)" },
	{ ".config/pip/pip.conf", "@(index?url|extra?index?url|trusted?host)" },
	{ ".pip/pip.conf", "@(index?url|extra?index?url|trusted?host)" },
	{ ".cargo/config.toml", "@(replace-with|registry|index)" },
	{ ".config/go/env", "@(GOPROXY|GOPRIVATE|GOSUMDB|GONOSUMDB|GONOPROXY)" },
};

static const char *const variables[] = {
	"npm_config_registry", "NPM_CONFIG_REGISTRY",
	"PIP_INDEX_URL",       "PIP_EXTRA_INDEX_URL",
	"PIP_TRUSTED_HOST",    "UV_INDEX_URL",
	"UV_DEFAULT_INDEX",    "GOPROXY",
	"GOPRIVATE",           "GOSUMDB",
	"GONOSUMDB",           "GONOPROXY",
};

static bool is_harmless(const char *value, size_t size)
{
	size_t from, to;

	return !memchr(value, '@', size) && !dotenv_secret_part("", value, size, &from, &to);
}

static bool names_registry(const char *line, size_t size, const char *keys)
{
	const char *equals = memchr(line, '=', size);
	AUTO_FREE char *key = equals ? xstrndup(line, strcspn(line, " \t=")) : NULL;

	return key && fnmatch(keys, key, FNM_EXTMATCH) == 0 &&
	       is_harmless(equals + 1, (size_t)(line + size - equals - 1));
}

/* Each kept line follows its section's header. */
static void keep_registries(const char *text, const char *keys, struct buf *out)
{
	const char *header = NULL;

	for (size_t size; *(text += strspn(text, " \t\r\n")); text += size) {
		size = strcspn(text, "\r\n");
		if (*text == '[')
			header = text;
		if (!names_registry(text, size, keys))
			continue;
		if (header)
			buf_printf(out, "%.*s\n", (int)strcspn(header, "#\r\n"), header);
		buf_printf(out, "%.*s\n", (int)size, text);
		header = NULL;
	}
}

static int show_source(struct mount_plan *v, const char *file, const char *keys, struct err *e)
{
	AUTO_FREE char *path = xasprintf("%s/%s", v->home, file);
	AUTO_FD int fd =
		mount_plan_shows(v, path) ? -1 : open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	struct err ignored;
	AUTO_SECRET struct secret *text = fd < 0 ? NULL : dotenv_read(fd, path, &ignored);
	AUTO_BUF struct buf kept = { 0 };

	if (text)
		keep_registries(secret_text(text), keys, &kept);
	return kept.len ? mount_plan_write(v, path, kept.data, e) : 0;
}

int mirrors_plan(struct mount_plan *v, struct err *e)
{
	for (size_t i = 0; i < COUNT(variables); i++) {
		const char *value = getenv(variables[i]);

		if (value && is_harmless(value, strlen(value)) &&
		    !strv_getenv(&v->plan->env, variables[i]))
			strv_setenv(&v->plan->env, variables[i], value);
	}
	for (size_t i = 0; i < COUNT(sources); i++)
		if (show_source(v, sources[i].file, sources[i].keys, e) < 0)
			return -1;
	return 0;
}

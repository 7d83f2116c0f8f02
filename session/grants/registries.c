#include "session/grants/registries.h"

#include <fcntl.h>
#include <glob.h>
#include <string.h>
#include <unistd.h>

#include "base/child.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/policy/rule.h"
#include "session/policy/url.h"

enum { TOOL_TIMEOUT_MS = 15000, CONFIG_MAX = 1 << 20 };

struct search {
	const struct strv *writable;
	struct strv *rules;
};

static void add_url(const struct search *s, const char *text)
{
	struct url url;
	struct err e;

	if (url_parse(text, &url, &e) < 0)
		return;
	struct rule_text rule = rule_endpoint(url.at.host, url.at.port);
	if (!strv_has(s->rules, rule.text))
		strv_add(s->rules, rule.text);
}

static void add_urls(const struct search *s, const char *text)
{
	AUTO_STRV struct strv words = { 0 };

	strv_split(&words, text, " \t\r\n\"',|()\\{");
	for (size_t i = 0; i < words.count; i++) {
		const char *url = strstr(words.items[i], "http");

		if (url && (text_starts(url, "http://") || text_starts(url, "https://")))
			add_url(s, url);
	}
}

/* Lines of the form KEY=VALUE whose key holds `word`. Comments and proxies are thus passed over. */
static void add_settings(const struct search *s, const char *text, const char *word)
{
	AUTO_STRV struct strv lines = { 0 };

	strv_split(&lines, text, "\r\n");
	for (size_t i = 0; i < lines.count; i++) {
		char *key = text_trim(lines.items[i]), *value = strchr(key, '=');

		if (!value || *key == '#' || *key == ';')
			continue;
		*value++ = '\0';
		value[strcspn(value, "#;")] = '\0';
		if (strcasestr(key, word))
			add_urls(s, value);
	}
}

/* What a tool prints, or nothing if it is missing or fails. */
static char *ask(const struct search *s, const char *command)
{
	AUTO_STRV struct strv argv = { 0 }, env = { 0 };
	AUTO_BUF struct buf out = { 0 };
	struct err e;

	strv_split(&argv, command, " ");
	char *path = child_find(argv.items[0], s->writable);
	if (!path)
		return xstrdup("");
	free(argv.items[0]);
	argv.items[0] = path;
	child_environment(s->writable, &env);
	strv_setenv(&env, "COLUMNS", "1000");
	strv_setenv(&env, "npm_config_update_notifier", "false");
	struct child_job job = {
		.argv = argv.items, .env = env.items, .out = &out, .timeout_ms = TOOL_TIMEOUT_MS
	};
	return child_run(&job, &e) == 0 ? buf_take(&out) : xstrdup("");
}

static void learn_npm(const struct search *s)
{
	AUTO_FREE char *text = ask(s, "npm config list -l");

	add_settings(s, text, "registry");
}

/* pip's help states the index in force, which its config does not unless it was changed. */
static void learn_pip(const struct search *s)
{
	AUTO_FREE char *probe = child_find("pip3", s->writable);
	AUTO_FREE char *config = ask(s, probe ? "pip3 config list" : "pip config list");
	AUTO_FREE char *help = ask(s, probe ? "pip3 download --help" : "pip download --help");
	char *option = strstr(help, "--index-url <"),
	     *given = option ? strstr(option, "(default") : NULL;

	if (given) {
		given[strcspn(given, ")")] = '\0';
		add_urls(s, given);
	}
	add_settings(s, config, "index-url");
	add_settings(s, config, "find-links");
}

static char *read_trusted(const struct search *s, const char *path)
{
	AUTO_FREE char *real = realpath(path, NULL);
	AUTO_BUF struct buf text = { 0 };
	struct err e;

	if (real && !paths_within_any(real, s->writable) &&
	    file_read(AT_FDCWD, real, CONFIG_MAX, &text, &e) == 0)
		text_normalise(&text);
	return buf_take(&text);
}

/* Cargo keeps each index in a folder named HOST-HASH, whose config.json says where crates are. */
static void learn_cargo_index(const struct search *s, const char *config)
{
	AUTO_FREE char *text = read_trusted(s, config);
	AUTO_FREE char *folder = paths_parent(config);
	AUTO_FREE char *host = xstrdup(paths_last(folder));
	char *hash = strrchr(host, '-'), *download = strstr(text, "\"dl\"");

	if (!hash || !download)
		return;
	*hash = '\0';
	add_url(s, host);
	download[strcspn(download, ",")] = '\0';
	add_urls(s, download);
}

/* Cargo has no stable command that prints its config. */
static void learn_cargo(const struct search *s)
{
	struct err e;
	AUTO_FREE char *home = paths_home(&e);
	const char *set = getenv("CARGO_HOME");
	AUTO_FREE char *dir =
		set && *set == '/' ? xstrdup(set) : xasprintf("%s/.cargo", home ? home : "");
	AUTO_FREE char *pattern =
		xasprintf("%s/{config,config.toml,registry/index/*/config.json}", dir);
	glob_t found = { 0 };

	for (char **pair = environ; *pair; pair++)
		if (text_starts(*pair, "CARGO_REGISTRIES_"))
			add_settings(s, *pair, "_INDEX");
	glob(pattern, GLOB_BRACE, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		AUTO_FREE char *text = read_trusted(s, found.gl_pathv[i]);

		add_settings(s, text, "registry");
		add_settings(s, text, "index");
		if (text_ends(found.gl_pathv[i], ".json"))
			learn_cargo_index(s, found.gl_pathv[i]);
	}
	globfree(&found);
}

static void learn_go(const struct search *s)
{
	AUTO_FREE char *text = ask(s, "go env GOPROXY GOSUMDB");
	char *sums = strchr(text, '\n');

	add_urls(s, text);
	/* GOSUMDB is "off", or NAME[+KEY] [URL]. Without a URL the name is the host. */
	if (!sums++ || strstr(sums, "://") || !strchr(sums, '.'))
		return;
	sums[strcspn(sums, "+")] = '\0';
	add_url(s, sums);
}

static void learn_apt(const struct search *s)
{
	AUTO_FREE char *text =
		ask(s, "apt-get indextargets --no-release-info --format $(REPO_URI)");

	add_urls(s, text);
}

static const struct {
	const char *name;
	void (*learn)(const struct search *s);
} tools[] = { { "npm", learn_npm },
	      { "pip", learn_pip },
	      { "cargo", learn_cargo },
	      { "go", learn_go },
	      { "apt", learn_apt } };

const char *registries_name(size_t index)
{
	return index < COUNT(tools) ? tools[index].name : NULL;
}

bool registries_learn(const char *name, const struct strv *writable, struct strv *rules)
{
	for (size_t i = 0; i < COUNT(tools); i++) {
		if (!strcasecmp(tools[i].name, name)) {
			tools[i].learn(&(struct search){ writable, rules });
			return true;
		}
	}
	return false;
}

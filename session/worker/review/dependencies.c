#include "session/worker/review/dependencies.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "base/dict.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "base/toml_text.h"

enum { PACKAGES_MAX = 20000 };

#define NPM_SECTIONS "@(dependencies|@(dev|optional|peer)Dependencies|overrides|resolutions)"
#define NPM_INERT                                                                                  \
	"@(name|version|description|keywords|license|author|contributors|homepage|bugs|"           \
	"repository)"

static bool is(const char *pattern, const char *text)
{
	return fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

static const char *unmarked(const char *text)
{
	return text + (text_starts(text, "\xef\xbb\xbf") ? 3 : 0);
}

/* `place` is NULL for the usual registry. */
static void add(struct dict *packages, const char *name, const char *place)
{
	AUTO_FREE char *key = place ? xasprintf("%s (%s)", name, place) : xstrdup(name);

	if (*name && packages->count < PACKAGES_MAX)
		dict_add(packages, key);
}

/* A range of versions has neither a colon nor a slash, and names no archive. */
static void add_members(struct dict *packages, json_t *section)
{
	const char *name;
	json_t *value;

	json_object_foreach (section, name, value) {
		const char *wanted = json_string_value(value);
		bool elsewhere = wanted && is("@(*[:/]*|.*|*.tgz|*.tar?(.gz))", wanted);

		add(packages, name, elsewhere ? wanted : NULL);
		add_members(packages, value);
	}
}

static bool read_sections(struct dict *packages, const char *text, const char *sections)
{
	AUTO_JSON json_t *manifest = json_loads(unmarked(text), 0, NULL);
	const char *key;
	json_t *section;

	json_object_foreach (manifest, key, section)
		if (is(sections, key))
			add_members(packages, section);
	return json_is_object(manifest);
}

static bool read_npm(struct dict *packages, const char *text)
{
	return read_sections(packages, text, NPM_SECTIONS);
}

static bool read_composer(struct dict *packages, const char *text)
{
	return read_sections(packages, text, "require?(-dev)");
}

/* "Name[extra] >= 1", "name @ URL", or a whole line that is an option, a URL or a path. */
static void add_requirement(struct dict *packages, const char *line)
{
	size_t length = 0;

	line += strspn(line, " \t");
	while (isalnum((unsigned char)line[length]) ||
	       (length && line[length] && strchr("-_.", line[length])))
		length++;
	if (!length || (line[length] && strchr(":/+", line[length]))) {
		add(packages, text_starts(line, "--hash") ? "" : line, NULL);
		return;
	}

	AUTO_FREE char *name = xstrndup(line, length);
	const char *at = line + strcspn(line, "@;");

	for (char *c = name; *c; c++)
		*c = *c == '_' || *c == '.' ? '-' : (char)tolower((unsigned char)*c);
	add(packages, name, *at == '@' ? at + 1 + strspn(at + 1, " \t") : NULL);
}

/* A comment starts a line or follows a space, so that a URL stays whole. */
static void split_statements(struct strv *out, const char *text, const char *comment)
{
	AUTO_STRV struct strv lines = { 0 };

	strv_split(&lines, unmarked(text), "\r\n");
	for (size_t i = 0; i < lines.count; i++) {
		char *line = lines.items[i], *at = strstr(line, comment);

		while (at && at > line && !isspace((unsigned char)at[-1]))
			at = strstr(at + 1, comment);
		if (at)
			*at = '\0';
		if (*text_trim(line))
			strv_add(out, text_trim(line));
	}
}

static bool read_requirements(struct dict *packages, const char *text)
{
	AUTO_STRV struct strv lines = { 0 };

	split_statements(&lines, text, "#");
	for (size_t i = 0; i < lines.count; i++)
		add_requirement(packages, lines.items[i]);
	return true;
}

static void add_module(struct dict *packages, const char *verb, char *const words[])
{
	if (strcmp(verb, "require") == 0 && words[0])
		add(packages, words[0], NULL);
	for (size_t i = 0; strcmp(verb, "replace") == 0 && words[i]; i++)
		if (strcmp(words[i], "=>") == 0)
			add(packages, words[0], words[i + 1]);
}

static bool read_go(struct dict *packages, const char *text)
{
	AUTO_STRV struct strv lines = { 0 };
	AUTO_FREE char *block = NULL;

	split_statements(&lines, text, "//");
	for (size_t i = 0; i < lines.count; i++) {
		AUTO_STRV struct strv words = { 0 };

		strv_split(&words, lines.items[i], " \t\"`()");
		if (!words.count)
			free(mem_take(&block));
		else if (block)
			add_module(packages, block, words.items);
		else if (text_ends(lines.items[i], "("))
			block = xstrdup(words.items[0]);
		else
			add_module(packages, words.items[0], words.items + 1);
	}
	return true;
}

static bool read_gems(struct dict *packages, const char *text)
{
	AUTO_STRV struct strv lines = { 0 };

	split_statements(&lines, text, "#");
	for (size_t i = 0; i < lines.count; i++) {
		AUTO_STRV struct strv words = { 0 };

		strv_split(&words, lines.items[i], " \t\"'(),");
		if (words.count > 1 && is("@(gem|source)", words.items[0]))
			add(packages, words.items[1], NULL);
	}
	return true;
}

/* Tables whose keys are packages: cargo's, poetry's, pipenv's and uv's. */
#define TOML_TABLES                                                                                \
	"@(?(workspace/|target/*/)?(@(dev|build)[-_])dependencies|patch/"                          \
	"*|replace|?(dev-)packages|"                                                               \
	"tool/poetry/?(group/*/|dev-)dependencies|tool/uv/sources)"
/* Arrays of requirements, as Python's packaging standards have them. */
#define TOML_ARRAYS                                                                                \
	"@(project/@(dependencies|optional-dependencies/*)|dependency-groups/*|"                   \
	"build-system/requires|tool/@(uv/*-dependencies|pdm/dev-dependencies/*|hatch/"             \
	"*dependencies))"
#define TOML_PLACES "@(git|path|url|file|registry|registry-index|package|index|source)"

/* Every way to name a package has a string in it: a version, a place or a feature. */
static char *on_toml_string(void *packages, const struct strv *path, bool in_array,
			    const char *text)
{
	AUTO_BUF struct buf table = { 0 };

	for (size_t i = 0; i < path->count; i++) {
		buf_printf(&table, "%s%s", i ? "/" : "", path->items[i]);
		if (in_array && i + 1 == path->count && is(TOML_ARRAYS, table.data))
			add_requirement(packages, text);
		if (i + 1 < path->count && is(TOML_TABLES, table.data)) {
			bool place = i + 2 < path->count && is(TOML_PLACES, path->items[i + 2]);

			add(packages, path->items[i + 1], NULL);
			if (place)
				add(packages, path->items[i + 1], text);
			break;
		}
	}
	return NULL;
}

/* All but `name.workspace = true`, which takes a package that the workspace has already. */
static bool read_toml(struct dict *packages, const char *text)
{
	return toml_visit(unmarked(text), &(struct toml_visitor){ .string = on_toml_string },
			  packages, &(struct err){ 0 }) == 0;
}

static const struct manifest {
	const char *names;
	bool (*read)(struct dict *packages, const char *text);
} manifests[] = {
	{ "package.json", read_npm },
	{ "composer.json", read_composer },
	{ "*@(requirements|constraints)*.@(txt|in)", read_requirements },
	{ "@(Cargo.toml|pyproject.toml|Pipfile)", read_toml },
	{ "go.mod", read_go },
	{ "Gemfile", read_gems },
};

static const struct manifest *manifest_at(const char *path)
{
	if (text_ends(path, ".txt") && is("?(*/)requirements/*", path))
		path = "requirements.txt";
	for (size_t i = 0; i < COUNT(manifests); i++)
		if (is(manifests[i].names, paths_last(path)))
			return &manifests[i];
	return NULL;
}

bool dependencies_is_manifest(const char *path)
{
	return manifest_at(path) != NULL;
}

const char *dependencies_manifest_of(const char *path)
{
	static const char *const locks[][2] = {
		{ "package-lock.json", "package.json" },
		{ "npm-shrinkwrap.json", "package.json" },
		{ "yarn.lock", "package.json" },
		{ "pnpm-lock.yaml", "package.json" },
		{ "bun.lock", "package.json" },
		{ "Cargo.lock", "Cargo.toml" },
		{ "poetry.lock", "pyproject.toml" },
		{ "uv.lock", "pyproject.toml" },
		{ "pdm.lock", "pyproject.toml" },
		{ "Pipfile.lock", "Pipfile" },
		{ "go.sum", "go.mod" },
		{ "Gemfile.lock", "Gemfile" },
		{ "composer.lock", "composer.json" },
	};

	for (size_t i = 0; i < COUNT(locks); i++)
		if (strcmp(paths_last(path), locks[i][0]) == 0)
			return locks[i][1];
	return NULL;
}

bool dependencies_added(const char *path, const char *before, const char *after, struct strv *out)
{
	const struct manifest *m = manifest_at(path);
	AUTO_DICT struct dict old = { 0 }, new = { 0 };

	if (!m || !m->read(&new, after) || new.count == PACKAGES_MAX)
		return false;
	m->read(&old, before);
	DICT_FOREACH (package, &new) {
		const char *next = package->next ? package->next->key : "";
		bool placed = text_starts(next, package->key) &&
			      text_starts(next + package->length, " (");

		if (!dict_get(&old, package->key) && !(placed && !dict_get(&old, next)))
			strv_add(out, package->key);
	}
	return true;
}

static json_t *without_inert(const char *text)
{
	json_t *manifest = json_loads(unmarked(text), JSON_REJECT_DUPLICATES, NULL), *value;
	const char *key;
	void *next;

	json_object_foreach_safe (manifest, next, key, value)
		if (is(NPM_SECTIONS, key) || is(NPM_INERT, key))
			json_object_del(manifest, key);
	return manifest;
}

bool dependencies_only(const char *path, const char *before, const char *after)
{
	if (strcmp(paths_last(path), "package.json") != 0)
		return false;

	AUTO_JSON json_t *old = without_inert(before), *new = without_inert(after);

	return json_is_object(new) && json_equal(old, new);
}

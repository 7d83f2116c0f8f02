/* What a path says about a file. This runs for every name in the tree, so most leave early. */
#include <ctype.h>
#include <limits.h>
#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "session/policy/mask.h"
#include "session/policy/mask_globs.h"

#define LIST(...) ((const char *const[]){ __VA_ARGS__, NULL })

struct stem {
	const char *text;
	unsigned formats;
	const char *folder; /* NULL for any. */
};

/* A name ends in one of these, or in that and what an editor adds. */
static const struct stem stems[] = {
	{ ".env", MASK_ENV, NULL },
	{ ".dev.vars", MASK_ENV, NULL },
	{ ".flaskenv", MASK_ENV, NULL },
	{ ".envrc", MASK_SETTINGS, NULL },
	{ ".npmrc", MASK_SETTINGS, NULL },
	{ ".yarnrc.yml", MASK_SETTINGS, NULL },
	{ ".pypirc", MASK_SETTINGS, NULL },
	{ ".tfvars", MASK_SETTINGS, NULL },
	{ ".tfvars.json", MASK_SETTINGS, NULL },
	{ ".netrc", MASK_NETRC, NULL },
	{ "_netrc", MASK_NETRC, NULL },
	{ ".git-credentials", MASK_GIT, NULL },
	{ ".gitconfig", MASK_GIT, NULL },
	{ "mcp.json", MASK_SETTINGS, NULL },
	{ "mcp_config.json", MASK_SETTINGS, NULL },
	{ "mcp-config.json", MASK_SETTINGS, NULL },
	{ "mcp_settings.json", MASK_SETTINGS, NULL },
	{ "claude_desktop_config.json", MASK_SETTINGS, NULL },
	{ "opencode.json", MASK_SETTINGS, NULL },
	{ "opencode.jsonc", MASK_SETTINGS, NULL },
	{ "settings.json", MASK_SETTINGS, ".claude" },
	{ "settings.local.json", MASK_SETTINGS, ".claude" },
	{ "settings.json", MASK_SETTINGS, ".gemini" },
	{ "settings.json", MASK_SETTINGS, ".zed" },
	{ "config.toml", MASK_SETTINGS, ".codex" },
};

static const char *const dependency_folders[] = {
	"node_modules", "site-packages", "dist-packages", "bower_components", NULL,
};

/* Endings of programs, prose and encrypted files, whatever stands before them. */
static const char *const harmless_endings[] = {
	".py", ".pyc", ".js", ".mjs", ".cjs", ".jsx", ".ts",  ".mts", ".tsx",  ".map", ".rb",
	".go", ".rs",  ".c",  ".h",   ".md",  ".rst", ".gpg", ".age", ".html", ".enc", NULL,
};

static void lower_base(const char *path, char name[NAME_MAX + 1])
{
	const char *base = basename(path);
	size_t size = strnlen(base, NAME_MAX);

	for (size_t i = 0; i < size; i++)
		name[i] = (char)(base[i] >= 'A' && base[i] <= 'Z' ? base[i] + 'a' - 'A' : base[i]);
	name[size] = 0;
}

static bool any(bool (*test)(const char *, const char *), const char *name,
		const char *const list[])
{
	for (; *list; list++)
		if (test(name, *list))
			return true;
	return false;
}

static bool contains(const char *text, const char *part)
{
	return strstr(text, part) != NULL;
}

/* The name is in lower case. */
static bool has_word(const char *name, const char *word)
{
	for (const char *at = name; (at = strstr(at, word)); at++)
		if ((at == name || !islower((unsigned char)at[-1])) &&
		    !islower((unsigned char)at[strlen(word)]))
			return true;
	return false;
}

static bool has_folder(const char *path, const char *folder)
{
	size_t size = strlen(folder);

	for (const char *at = path; (at = strstr(at, folder)); at++)
		if ((at == path || at[-1] == '/') && at[size] == '/')
			return true;
	return false;
}

static bool lies_in(const char *path, const char *folder)
{
	size_t end = (size_t)(basename(path) - path), size = strlen(folder);

	return end > size && memcmp(path + end - 1 - size, folder, size) == 0 &&
	       (end == size + 1 || path[end - size - 2] == '/');
}

static bool names_example(const char *name)
{
	/* A domain of that name is somebody's site. */
	if (any(contains, name, LIST("example.com", "example.org", "example.net")))
		return false;
	return any(has_word, name, LIST("example", "sample", "template")) ||
	       any(text_ends, name, LIST(".dist", ".defaults", ".schema", ".tpl", ".tmpl", ".j2"));
}

/* What editors, merges and people add to the name of a copy. */
static bool is_copy_ending(const char *rest)
{
	if (*rest != '.')
		return !isalpha((unsigned char)*rest);
	return !isalpha((unsigned char)rest[1]) ||
	       any(text_starts, rest + 1,
		   LIST("bak", "backup", "orig", "old", "new", "save", "copy", "tmp", "temp",
			"lock", "rej", "sw", "un~", "kate-swp", "crswap", "vsctmp", "local"));
}

static unsigned formats_of_stem(const struct stem *stem, const char *name)
{
	const char *bare = name + strspn(name, ".#");

	for (const char *at = name; (at = strstr(at, stem->text)); at++) {
		const char *rest = at + strlen(stem->text);
		bool leads = *at == '.' && at + 1 == bare && !isalpha((unsigned char)*rest);

		if (!leads && !is_copy_ending(rest))
			continue;
		if (any(text_ends, rest, LIST(".json", ".yaml", ".yml", ".toml", ".php", ".sh")))
			return MASK_SETTINGS;
		return stem->formats;
	}
	return 0;
}

/* Also that of a bare repository, a submodule or a linked worktree, but no branch of that name. */
static bool is_git_config(const char *path, const char *name)
{
	const char *bare = name + strspn(name, ".#"), *git = strstr(path, ".git/");

	if (!git || !text_starts(bare, "config") || isalpha((unsigned char)bare[strlen("config")]))
		return false;
	const char *base = basename(path);

	if (base - path >= 5 && memcmp(base - 5, ".git/", 5) == 0)
		return true;
	return (has_folder(git, "modules") || has_folder(git, "worktrees")) &&
	       !any(contains, git, LIST("/refs/heads/", "/refs/tags/", "/refs/remotes/"));
}

/* Every stem has one of these after a dot or an underscore. */
static bool may_have_stem(const char *name)
{
	static const char starts[][4] = { "env", "dev", "fla", "npm", "yar", "pyp",
					  "tfv", "net", "git", "jso", "tom" };

	for (const char *at = name; *at; at++) {
		if ((*at != '.' && *at != '_') || !at[1] || !at[2])
			continue;
		for (size_t i = 0; i < COUNT(starts); i++)
			if (memcmp(at + 1, starts[i], 3) == 0)
				return true;
	}
	return false;
}

unsigned mask_formats_by_name(const char *path)
{
	char name[NAME_MAX + 1];
	unsigned formats = 0;

	lower_base(path, name);
	if (is_git_config(path, name))
		return MASK_GIT;
	if (!may_have_stem(name))
		return 0;
	for (const struct stem *stem = stems; stem < stems + COUNT(stems); stem++)
		if (!stem->folder || lies_in(path, stem->folder))
			formats |= formats_of_stem(stem, name);
	if (!formats || names_example(name) || any(text_ends, name, harmless_endings))
		return 0;
	return formats;
}

/* A package has a folder of its own in `vendor`, and Maven copies the user's files to `classes`. */
static bool is_vendored_or_built(const char *path)
{
	for (const char *at = path, *slash; (slash = strchr(at, '/')); at = slash + 1) {
		if (text_starts(at, "vendor/") && strchr(slash + 1, '/'))
			return true;
		if (text_starts(at, "target/") &&
		    !any(text_starts, slash + 1, LIST("classes/", "test-classes/")))
			return true;
	}
	return false;
}

bool mask_in_dependency(const char *path)
{
	return any(has_folder, path, dependency_folders) || is_vendored_or_built(path) ||
	       any(contains, path, LIST(".git/objects/", ".git/lfs/"));
}

/* These may have a whole bundle of certificates, or much other data, beside a key. */
size_t mask_sniff_limit(const char *path)
{
	if (path && mask_in_dependency(path))
		return 0;
	return path && any(text_ends, path,
			   LIST(".pem", ".key", ".asc", ".crt", ".p12", ".pfx", ".ovpn", ".conf",
				".json", ".yaml", ".yml", ".tfstate", ".tfstate.backup"))
		       ? MASK_SIZE_MAX / 2
		       : MASK_SNIFF_MAX;
}

bool mask_is_example(const char *path)
{
	char name[NAME_MAX + 1];

	lower_base(path, name);
	return names_example(name);
}

bool mask_is_temporary(const char *path)
{
	char name[NAME_MAX + 1];

	lower_base(path, name);

	size_t size = strlen(name);
	bool dotless = !strchr(name, '.');

	/* sed, perl, vim and git, in that order. */
	return (dotless && size == 9 && text_starts(name, "sed")) ||
	       (dotless && size == 8 && text_starts(name, "xx")) ||
	       strspn(name, "0123456789") == size || text_starts(name, ".merge_file_") ||
	       text_starts(name, ".goutputstream-") || text_starts(name, "tmp") ||
	       any(contains, name, LIST(".tmp", "___jb_", ".env.")) ||
	       any(text_ends, name, LIST("tmp", ".temp", ".new", "~"));
}

bool mask_folder_matters(const char *path)
{
	if (text_ends(path, ".git") || strstr(path, ".git/") ||
	    strcmp(basename(path), "target") == 0)
		return true;
	for (const struct stem *stem = stems; stem < stems + COUNT(stems); stem++)
		if (stem->folder && strcmp(basename(path), stem->folder) == 0)
			return true;
	return false;
}

void mask_name_globs(struct strv *out)
{
	for (const struct stem *s = stems; s < stems + COUNT(stems); s++)
		strv_addf(out, "%s%s%s%s", s->folder ? "**/" : "*", s->folder ? s->folder : "",
			  s->folder ? "/" : "", s->text);
	strv_split(out, ".env.* .env-* *.pem *.key id_rsa id_ecdsa id_ed25519", " ");
}

#include "session/policy/hold_settings.h"

#include <ctype.h>
#include <string.h>

#include "base/mem.h"
#include "base/percent.h"
#include "base/text.h"

/* A list has a space before and after each word. */
static bool lists(const char *list, const char *word, size_t length)
{
	for (size_t size; *++list; list += size) {
		size = strcspn(list, " ");
		if (size == length && memcmp(list, word, length) == 0)
			return true;
	}
	return false;
}

static bool is_among(const char *word, const char *list)
{
	return lists(list, word, strlen(word));
}

bool hold_settings_own_strategy(const char *name)
{
	return is_among(name, " ort recursive resolve octopus ours subtree ");
}

static bool is_false(const char *value)
{
	return !*value || is_among(value, " false no off 0 ");
}

static bool is_own_update(const char *value)
{
	return is_among(value, " checkout rebase merge none ");
}

/* A mode in octal could let every user of the host write the repository's config. */
static bool is_named_sharing(const char *value)
{
	return is_among(value, " 0 1 2 false true umask group all world everybody ");
}

static bool is_own_storage(const char *value)
{
	return is_among(value, " files reftable ");
}

static bool are_plain_merge_options(const char *value)
{
	AUTO_FREE char *words = xstrdup(value);

	for (char *rest = words, *word; (word = strsep(&rest, " "));)
		if (*word && !is_among(word, " --ff --no-ff --ff-only --squash --no-squash --commit"
					     " --no-commit --edit --no-edit --log --no-log --stat"
					     " --no-stat --signoff --autostash "))
			return false;
	return true;
}

/* What stands before "://" or "::", where git looks for the name of a helper program. */
static size_t scheme_length(const char *url)
{
	size_t length = strcspn(url, ":/");

	return text_starts(url + length, "://") || text_starts(url + length, "::") ? length : 0;
}

/*
 * ssh would take a leading "-" for an option, and its ProxyCommand puts the host in a shell. Git
 * takes a bracket further on for part of the host too.
 */
static bool is_plain_host(const char *host, const char *ends)
{
	size_t length = strcspn(host, ends);

	for (size_t i = 0; i < length; i++)
		if (!isalnum((unsigned char)host[i]) && !strchr("._-@:[]+", host[i]))
			return false;
	return *host != '-' && !memmem(host, length, "@-", 2) && !memmem(host, length, "[-", 2) &&
	       !strchr(host + length, '[') && !strcasestr(host, "%5b");
}

static bool is_local(const char *url)
{
	return url[strcspn(url, ":/")] != ':';
}

static bool is_safe_url(const char *url)
{
	size_t length = scheme_length(url);
	AUTO_FREE char *scheme = xstrndup(url, length);

	for (const char *c = url; *c; c++)
		if (iscntrl((unsigned char)*c))
			return false;
	if (*url == '-' || *url == ':')
		return false;
	if (is_local(url))
		return true;
	if (!length)
		return is_plain_host(url, strchr(url, '[') ? "]" : ":");
	if (url[length + 1] != '/')
		return false;

	const char *host = url + length + strlen("://");

	if (strcmp(scheme, "file") == 0)
		return *host == '/' && !strchr(host, '[') && !strcasestr(host, "%5b");
	return is_among(scheme, " https http ") ||
	       (is_among(scheme, " ssh git git+ssh ssh+git ") && is_plain_host(host, "/"));
}

char *hold_settings_local_path(const char *url)
{
	AUTO_BUF struct buf path = { 0 };

	if (!text_starts(url, "file://"))
		return *url && is_local(url) ? xstrdup(url) : NULL;
	for (url += strlen("file://"); *url; url++) {
		int byte = percent_byte(url, strnlen(url, 3));

		buf_putc(&path, (char)(byte > 0 ? byte : *url));
		url += byte > 0 ? 2 : 0;
	}
	return buf_take(&path);
}

/*
 * The first row that matches counts. A section that ends in a dot has a subsection. Without names
 * it is for any name, and with `when` only for the values that it accepts.
 */
static const struct row {
	const char *sections, *names;
	enum hold_setting verdict;
	bool (*when)(const char *value);
} rows[] = {
	{ " branch. ", " remote pushremote ", HOLD_REMOTE, is_safe_url },
	{ " branch. ", " mergeoptions ", HOLD_TAME, are_plain_merge_options },
	{ " branch. branch user author committer advice color color. column index feature rerere ",
	  NULL, HOLD_HARMLESS, NULL },
	{ " include includeif. ", " path ", HOLD_INCLUDE, NULL },
	{ " core ", " hookspath ", HOLD_HOOKS, NULL },
	{ " core ", " fsmonitor ", HOLD_MONITOR, NULL },
	{ " core ", " worktree ", HOLD_WORKTREE, NULL },
	{ " core ", " sharedrepository ", HOLD_TAME, is_named_sharing },
	{ " receive ", " denynonfastforwards ", HOLD_HARMLESS, NULL },
	{ " core ",
	  " repositoryformatversion filemode bare logallrefupdates ignorecase symlinks"
	  " precomposeunicode autocrlf safecrlf eol sparsecheckout sparsecheckoutcone quotepath"
	  " abbrev whitespace untrackedcache preloadindex commitgraph compression longpaths ",
	  HOLD_HARMLESS, NULL },
	{ " remote. submodule. ", " url pushurl ", HOLD_REMOTE, is_safe_url },
	{ " remote ", " pushdefault ", HOLD_REMOTE, is_safe_url },
	{ " remote. ",
	  " fetch push tagopt mirror prune prunetags promisor partialclonefilter skipdefaultupdate"
	  " skipfetchall followremotehead gh-resolved glab-resolved ",
	  HOLD_HARMLESS, NULL },
	{ " submodule. ", " update ", HOLD_TAME, is_own_update },
	{ " submodule submodule. ", " active recurse branch ignore shallow ", HOLD_HARMLESS, NULL },
	{ " extensions ", " partialclone ", HOLD_REMOTE, is_safe_url },
	{ " extensions ", " refstorage ", HOLD_TAME, is_own_storage },
	{ " extensions ",
	  " objectformat compatobjectformat worktreeconfig relativeworktrees preciousobjects ",
	  HOLD_HARMLESS, NULL },
	{ " checkout ", " defaultremote ", HOLD_REMOTE, is_safe_url },
	{ " init ", " templatedir ", HOLD_TEMPLATE, NULL },
	{ " init ", " defaultbranch ", HOLD_HARMLESS, NULL },
	{ " pull merge ", " rebase ff conflictstyle renamelimit autostash ", HOLD_HARMLESS, NULL },
	{ " push ", " default autosetupremote followtags recursesubmodules ", HOLD_HARMLESS, NULL },
	{ " fetch ", " prune prunetags recursesubmodules parallel writecommitgraph ", HOLD_HARMLESS,
	  NULL },
	{ " rebase ", " autostash autosquash updaterefs ", HOLD_HARMLESS, NULL },
	{ " diff ", " algorithm renames renamelimit colormoved ", HOLD_HARMLESS, NULL },
	{ " blame ", " ignorerevsfile markignoredlines markunblamablelines ", HOLD_HARMLESS, NULL },
	{ " http ", " postbuffer version lowspeedlimit lowspeedtime ", HOLD_HARMLESS, NULL },
	{ " pack ", " threads window depth windowmemory packsizelimit ", HOLD_HARMLESS, NULL },
	{ " status log ", " short branch date decorate ", HOLD_HARMLESS, NULL },
	{ " commit tag ", " gpgsign verbose sort ", HOLD_HARMLESS, NULL },
	{ " gc maintenance ", " auto autodetach ", HOLD_HARMLESS, NULL },
	{ " lfs lfs. ", " repositoryformatversion access locksverify ", HOLD_HARMLESS, NULL },
};

static const struct row *row_for(const char *key)
{
	const char *first = strchr(key, '.'), *last = strrchr(key, '.');

	for (const struct row *row = rows; first && row < rows + COUNT(rows); row++)
		if (lists(row->sections, key, (size_t)(first - key) + (first != last)) &&
		    (!row->names || is_among(last + 1, row->names)))
			return row;
	return NULL;
}

enum hold_setting hold_settings_judge(const struct gitconfig_entry *entry)
{
	const char *value = entry->value ? entry->value : "";
	const struct row *row = row_for(entry->key);

	if (!row || (row->when && !row->when(value)))
		return HOLD_RUNS;

	enum hold_setting verdict =
		row->verdict == HOLD_MONITOR && is_false(value) ? HOLD_TAME : row->verdict;

	return entry->continued && verdict < HOLD_INCLUDE ? HOLD_RUNS : verdict;
}

static void put_lead(void *arg, const struct gitconfig_entry *entry)
{
	enum hold_setting kind = hold_settings_judge(entry);
	const char *key = kind == HOLD_INCLUDE ? "include.path" : entry->key;
	const char *dot = strchr(key, '.');

	if (kind < HOLD_WORKTREE || !entry->value)
		return;
	buf_printf(arg, "[%.*s]\n%s = \"", (int)(dot - key), key, dot + 1);
	for (const char *c = entry->value; *c; c++) {
		if (strchr("\"\\\n", *c))
			buf_putc(arg, '\\');
		buf_putc(arg, (char)(*c == '\n' ? 'n' : *c));
	}
	buf_puts(arg, "\"\n");
}

char *hold_settings_leads(const char *bytes, size_t size)
{
	AUTO_BUF struct buf out = { 0 };

	gitconfig_parse_exact(bytes, size, put_lead, &out);
	return buf_take(&out);
}

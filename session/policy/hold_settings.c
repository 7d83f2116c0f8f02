#include "session/policy/hold_settings.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "base/mem.h"
#include "base/text.h"

static bool is_among(const char *word, const char *list)
{
	AUTO_FREE char *spaced = xasprintf(" %s ", word);

	return !strchr(word, ' ') && strstr(list, spaced);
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
		bool coded = *url == '%' && isxdigit((unsigned char)url[1]) &&
			     isxdigit((unsigned char)url[2]);
		long byte = coded ? strtol((char[]){ url[1], url[2], 0 }, NULL, 16) : 0;

		buf_putc(&path, (char)(byte ? byte : *url));
		url += byte ? 2 : 0;
	}
	return buf_take(&path);
}

/* The first row that matches counts. With `when`, only for the values that it accepts. */
static const struct {
	const char *keys;
	enum hold_setting verdict;
	bool (*when)(const char *value);
} rows[] = {
	{ "include.path", HOLD_INCLUDE, NULL },
	{ "core.hookspath", HOLD_HOOKS, NULL },
	{ "init.templatedir", HOLD_TEMPLATE, NULL },
	{ "core.fsmonitor", HOLD_MONITOR, NULL },
	{ "core.worktree", HOLD_WORKTREE, NULL },
	{ "@(remote.*.@(url|pushurl)|submodule.*.url|branch.*.@(remote|pushremote))", HOLD_REMOTE,
	  is_safe_url },
	{ "@(remote.pushdefault|checkout.defaultremote|extensions.partialclone)", HOLD_REMOTE,
	  is_safe_url },
	{ "branch.*.mergeoptions", HOLD_HARMLESS, are_plain_merge_options },
	{ "submodule.*.update", HOLD_HARMLESS, is_own_update },
	{ "extensions.refstorage", HOLD_HARMLESS, is_own_storage },
	{ "@(branch|user|author|committer|advice|color|column|index|feature|rerere).*",
	  HOLD_HARMLESS, NULL },
	{ "core.@(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|"
	  "precomposeunicode|autocrlf|safecrlf|eol|sparsecheckout|sparsecheckoutcone|quotepath|"
	  "abbrev|whitespace|untrackedcache|preloadindex|commitgraph|compression|longpaths)",
	  HOLD_HARMLESS, NULL },
	{ "remote.*.@(fetch|push|tagopt|mirror|prune|prunetags|promisor|partialclonefilter|"
	  "skipdefaultupdate|skipfetchall|followremotehead|gh-resolved|glab-resolved)",
	  HOLD_HARMLESS, NULL },
	{ "submodule.@(active|recurse|*.active|*.branch|*.ignore|*.shallow)", HOLD_HARMLESS, NULL },
	{ "extensions.@(objectformat|compatobjectformat|worktreeconfig|relativeworktrees|"
	  "preciousobjects)",
	  HOLD_HARMLESS, NULL },
	{ "@(pull.@(rebase|ff)|push.@(default|autosetupremote|followtags)|fetch.@(prune|prunetags)|"
	  "merge.@(ff|conflictstyle)|rebase.@(autostash|autosquash|updaterefs)|init.defaultbranch|"
	  "diff.@(algorithm|renames|colormoved)|status.@(short|branch)|log.@(date|decorate))",
	  HOLD_HARMLESS, NULL },
	{ "@(commit.@(gpgsign|verbose)|tag.@(gpgsign|sort)|gc.@(auto|autodetach)|maintenance.auto|"
	  "lfs.repositoryformatversion|lfs.*.@(access|locksverify))",
	  HOLD_HARMLESS, NULL },
};

enum hold_setting hold_settings_judge(const struct hold_entry *entry)
{
	enum { KEY_MAX = 1024 }; /* Extended patterns recurse, and are slow on long text. */
	const char *value = entry->value ? entry->value : "";
	size_t i = 0;

	if (text_starts(entry->key, "includeif.") && text_ends(entry->key, ".path"))
		return HOLD_INCLUDE;
	if (strlen(entry->key) > KEY_MAX)
		return HOLD_RUNS;
	while (i < COUNT(rows) && fnmatch(rows[i].keys, entry->key, FNM_EXTMATCH) != 0)
		i++;
	if (i == COUNT(rows) || (rows[i].when && !rows[i].when(value)))
		return HOLD_RUNS;

	enum hold_setting verdict = rows[i].verdict;

	if (verdict == HOLD_MONITOR && is_false(value))
		verdict = HOLD_HARMLESS;
	return entry->continued && verdict < HOLD_INCLUDE ? HOLD_RUNS : verdict;
}

static void put_lead(void *arg, const struct hold_entry *entry)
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

	hold_syntax_parse(bytes, size, put_lead, &out);
	return buf_take(&out);
}

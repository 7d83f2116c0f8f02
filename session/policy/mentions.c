#include "session/policy/mentions.h"

#include <ctype.h>
#include <string.h>

#include "base/mem.h"
#include "base/text.h"

#define SEPARATORS " \t\r\n'\"`;|&<>()[]=:,*"

enum { HOST_MAX = 320 };

static void add(const char *word, size_t size, struct strv *out)
{
	static const char *const homes[] = { "~/", "$HOME/", "${HOME}/" };

	if (size < 2 || size > MENTION_LENGTH_MAX || out->count >= MENTIONS_MAX)
		return;
	AUTO_FREE char *copy = xstrndup(word, size);
	AUTO_FREE char *path = NULL;
	const char *rest = copy;

	/* A full stop after it, or the quotation marks that GNU programs print. */
	if (text_starts(rest, "‘"))
		rest += strlen("‘");
	if (text_ends(rest, "’"))
		copy[size - strlen("’")] = '\0';
	else if (copy[size - 1] == '.' && isalnum((unsigned char)copy[size - 2]))
		copy[size - 1] = '\0';
	if (rest[0] == '-' && isalpha((unsigned char)rest[1])) /* As in -I/usr/include. */
		rest += 2;
	for (size_t i = 0; i < COUNT(homes); i++)
		if (text_starts(rest, homes[i]))
			path = xasprintf("~/%s", rest + strlen(homes[i]));
	/* Two slashes start the rest of a URL, or a comment. */
	if (!path && ((rest[0] == '/' && rest[1] && rest[1] != '/') || text_starts(rest, "../")))
		path = xstrdup(rest);
	if (path && !strv_has(out, path))
		strv_add(out, path);
}

static bool is_test(const char *text, const char *word)
{
	static const char *const commands[] = { "[ ", "test ", "! " };

	while (word > text && strchr(" '\"", word[-1]))
		word--;
	if (word - text < 2 || word[-2] != '-' || !strchr("edfrsxLh", word[-1]))
		return false;
	word -= 2;
	for (size_t i = 0; i < COUNT(commands); i++) {
		size_t size = strlen(commands[i]);

		if ((size_t)(word - text) >= size && !memcmp(word - size, commands[i], size))
			return true;
	}
	return false;
}

/* As git and scp read HOST:PATH: a colon with no slash before it. $PATH:/bin is a list instead. */
static bool is_elsewhere(const char *text, const char *word)
{
	const char *colon = word - (word > text && strchr("'\"", word[-1])), *start;

	if (colon == text || *--colon != ':')
		return false;
	for (start = colon; start > text && colon - start < HOST_MAX; start--)
		if (strchr(" \t\r\n;|&<>(,", start[-1]))
			break;
	AUTO_FREE char *before = xstrndup(start, (size_t)(colon - start));
	const char *host = strrchr(before, '=') ? strrchr(before, '=') + 1 : before;

	return host[strspn(host, "'\"")] && !strchr(host, '/') && !strstr(before, "PATH") &&
	       !text_ends(host, "file");
}

/* If the word starts an ssh command, where that ends. ssh's own files are seen once it runs. */
static const char *past_ssh(const char *text, const char *word)
{
	const char *before = word;

	while (before > text && strchr(" \t", before[-1]) && word - before < HOST_MAX)
		before--;
	if (!text_starts(word, "ssh ") || (before > text && !strchr("\n;|&(`", before[-1])))
		return NULL;
	for (char quote = 0; *word && (quote || !strchr("\n;|&<>)`", *word)); word++)
		if (*word == quote)
			quote = 0;
		else if (!quote && strchr("'\"", *word))
			quote = *word;
	return word;
}

void mentions_in_text(const char *text, struct strv *out)
{
	AUTO_STRV struct strv named = { 0 }, tested = { 0 };

	for (const char *at = text, *end; *(at += strspn(at, SEPARATORS)); at = end) {
		if ((end = past_ssh(text, at)))
			continue;
		end = at + strcspn(at, SEPARATORS);
		if (is_elsewhere(text, at))
			continue;
		struct strv *list = is_test(text, at) ? &tested : &named;
		const char *quote = at > text && strchr("'\"", at[-1]) ? strchr(at, at[-1]) : NULL;

		add(at, (size_t)(end - at), list);
		if (quote)
			add(at, (size_t)(quote - at), list);
	}
	for (size_t i = 0; i < named.count; i++)
		if (!strv_has(&tested, named.items[i]))
			add(named.items[i], strlen(named.items[i]), out);
}

/* Of ssh's arguments only these name a file here. The rest is for the other machine. */
static bool is_ssh_file(const struct strv *argv, size_t i)
{
	const char *word = argv->items[i], *option = i ? argv->items[i - 1] : "";

	return !i || !strcmp(option, "-i") || !strcmp(option, "-F") || text_starts(word, "-i") ||
	       text_starts(word, "-F") || !strcmp(option, "-o") || text_starts(word, "-o");
}

void mentions_in_command(const struct strv *argv, struct strv *out)
{
	const char *slash = argv->count ? strrchr(argv->items[0], '/') : NULL;
	const char *name = slash ? slash + 1 : argv->count ? argv->items[0] : "";

	if (!strcmp(name, "test") || !strcmp(name, "["))
		return;
	for (size_t i = 0; i < argv->count; i++) {
		if (!strchr(argv->items[i], '/') || (!strcmp(name, "ssh") && !is_ssh_file(argv, i)))
			continue;
		add(argv->items[i], strlen(argv->items[i]), out);
		mentions_in_text(argv->items[i], out);
	}
}

bool mentions_error(enum mentions_error kind, const char *bytes, size_t size)
{
	static const char *const phrases[] = { "o such file", "ENOENT", "not exist", "not found",
					       "Cannot find module" };
	static const char read_only[] = "ead-only file system";

	if (kind == MENTIONS_READ_ONLY)
		return memmem(bytes, size, read_only, strlen(read_only));
	for (size_t i = 0; i < COUNT(phrases); i++)
		if (memmem(bytes, size, phrases[i], strlen(phrases[i])))
			return true;
	return false;
}

void mentions_in_errors(enum mentions_error kind, const char *text, struct strv *out)
{
	AUTO_STRV struct strv lines = { 0 };

	strv_split(&lines, text, "\n");
	for (size_t i = lines.count; i-- > 0;) {
		if (!mentions_error(kind, lines.items[i], strlen(lines.items[i])) ||
		    text_starts(lines.items[i], "remote: "))
			continue;
		size_t before = out->count;

		mentions_in_text(lines.items[i], out);
		if (i && out->count == before && !strchr(lines.items[i], '/'))
			mentions_in_text(lines.items[i - 1], out);
	}
}

char *mentions_absolute(const char *mention, const char *home, const char *dir)
{
	const char *base = *mention == '/' ? "" : *mention == '~' ? home : dir;
	AUTO_FREE char *whole = xasprintf("%s/%s", base, mention + (*mention == '~'));
	AUTO_STRV struct strv names = { 0 }, kept = { 0 };

	strv_split(&names, whole, "/");
	for (size_t i = 0; i < names.count; i++) {
		bool up = !strcmp(names.items[i], "..");

		if (up && kept.count)
			strv_remove(&kept, kept.count - 1);
		else if (!up && strcmp(names.items[i], ".") != 0)
			strv_add(&kept, names.items[i]);
	}
	AUTO_FREE char *joined = strv_join(&kept, "/");

	return xasprintf("/%s", joined);
}

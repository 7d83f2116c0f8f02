/*
 * libgit2 reports no line for an entry, and follows includes as it opens a file. So it is given a
 * copy in which each name starts with its line number: "path" on line 7 becomes "7-path", which
 * carries the line through the parser and is no include.
 */
#include "base/gitconfig.h"

#include <ctype.h>
#include <fcntl.h>
#include <git2.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"

struct numbering {
	struct buf *out;
	unsigned line;
	bool continued, quoted;
};

struct reading {
	const char *name;
	gitconfig_fn *each;
	void *arg;
	struct err *e;
};

static const char *skip_space(const char *at)
{
	return at + strspn(at, " \t\f\v");
}

/* Copies a section header without its stray spaces, and returns what follows it. */
static const char *copy_header(struct buf *out, const char *at)
{
	bool quoted = false;

	buf_putc(out, '[');
	for (at = skip_space(at + 1); *at; at++) {
		if (!quoted && *skip_space(at) == ']') {
			buf_putc(out, ']');
			return skip_space(skip_space(at) + 1);
		}
		if (*at == '"')
			quoted = !quoted;
		else if (*at == '\\' && at[1])
			buf_putc(out, *at++);
		buf_putc(out, *at);
	}
	return at;
}

/* Copies a line up to its comment, and finds the faults that libgit2 lets pass. */
static int copy_value(struct numbering *n, const char *start, struct err *e)
{
	const char *at = start;

	for (n->continued = false; *at && (n->quoted || !strchr("#;", *at)); at++) {
		if (*at == '"')
			n->quoted = !n->quoted;
		else if (*at == '\\' && !*skip_space(at + 1))
			n->continued = true;
		else if (*at == '\\' && !strchr("ntb\"\\", *++at))
			return err_set(e, 0, "unknown escape \\%c; write a backslash as \\\\", *at);
	}
	if (n->quoted && !n->continued)
		return err_set(e, 0, "a quote is not closed; write a plain one as \\\"");
	buf_printf(n->out, "%.*s\n", (int)(at - start), start);
	return 0;
}

static int number_line(struct numbering *n, const char *line, struct err *e)
{
	const char *at = skip_space(line);

	while (!n->continued && *at == '[')
		at = copy_header(n->out, at);
	if (!*at || (!n->quoted && strchr("#;", *at))) {
		buf_putc(n->out, '\n');
		return 0;
	}
	if (n->continued)
		return copy_value(n, line, e);
	if (!isalnum((unsigned char)*at))
		return err_set(e, 0, "expected [section] or name = value");
	buf_printf(n->out, "%u-", n->line);
	return copy_value(n, at, e);
}

static int number_lines(const char *name, struct buf *text, struct buf *out, struct err *e)
{
	struct numbering n = { .out = out };

	if (memchr(buf_text(text), 0, text->len))
		return err_set(e, 0, "%s is not a text file", name);
	for (char *rest = text->data, *line; (line = strsep(&rest, "\n"));) {
		n.line++;
		if (number_line(&n, line, e) < 0)
			return err_wrap(e, "%s:%u", name, n.line);
	}
	return 0;
}

/* Rewrites "failed to parse config file: WHY (in PATH:LINE, column N)" for the real file. */
static int syntax_error(const char *name, const char *path, struct err *e)
{
	const git_error *last = git_error_last();
	const char *why = last ? last->message : "cannot be read";
	const char *colon = strstr(why, ": "), *place = strstr(why, " (in ");
	const char *at = place ? strstr(place, path) : NULL;

	if (!at || !colon || colon > place)
		return err_set(e, 0, "%s: %s", name, why);
	return err_set(e, 0, "%s:%lu: %.*s; expected [section], [section \"name\"] or name = value",
		       name, strtoul(at + strlen(path) + 1, NULL, 10), (int)(place - colon - 2),
		       colon + 2);
}

static int check_version(UNUSED void *arg, const struct gitconfig_entry *entry, struct err *e)
{
	int64_t version;

	if (strcmp(entry->key, "bellglass.version") != 0)
		return 0;
	if (units_number(entry->value ? entry->value : "", 1, INT32_MAX, &version, e) < 0)
		return err_wrap(e, "bellglass.version");
	if (version > GITCONFIG_VERSION)
		return err_set(e, 0,
			       "version %s is newer than this bellglass reads (%d); upgrade it",
			       entry->value, GITCONFIG_VERSION);
	return 0;
}

static int pass_on(void *arg, const struct gitconfig_entry *entry, struct err *e)
{
	const struct reading *r = arg;

	if (text_starts(entry->key, "include.") || text_starts(entry->key, "includeif."))
		return err_set(e, 0, "includes are not followed; copy the settings into this file");
	return strcmp(entry->key, "bellglass.version") ? r->each(r->arg, entry, e) : 0;
}

static int visit(const git_config_entry *numbered, void *arg)
{
	const struct reading *r = arg;
	const char *dot = strrchr(numbered->name, '.');
	const char *last = dot ? dot + 1 : numbered->name;
	char *end;
	unsigned line = (unsigned)strtoul(last, &end, 10);

	if (*end != '-' || !line || numbered->include_depth)
		return err_set(r->e, 0,
			       "%s: %s is ambiguous; check the quotes and backslashes above it",
			       r->name, numbered->name);

	AUTO_FREE char *key =
		xasprintf("%.*s%s", (int)(last - numbered->name), numbered->name, end + 1);
	AUTO_FREE char *origin = xasprintf("%s:%u", r->name, line);
	struct gitconfig_entry entry = { key, numbered->value, origin, line };

	return r->each(r->arg, &entry, r->e) < 0 ? err_wrap(r->e, "%s", origin) : 0;
}

static int parse_numbered(const struct buf *text, struct reading *wanted)
{
	struct err *e = wanted->e;
	struct reading versions = { wanted->name, check_version, NULL, e };
	struct reading entries = { wanted->name, pass_on, wanted, e };
	AUTO_FD int fd = memfd_create("config", MFD_CLOEXEC);
	git_config *config = NULL;
	char path[32];

	if (fd < 0 || fd_write_all(fd, text->data, text->len) < 0)
		return err_set(e, errno, "copy %s", wanted->name);
	snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
	/* libgit2 takes a missing file for an empty one. */
	if (access(path, R_OK) < 0)
		return err_set(e, errno, "read %s through /proc", wanted->name);
	/* Never shut down: starting costs milliseconds, and the next file needs it too. */
	if (git_libgit2_init() < 0 || git_config_open_ondisk(&config, path) < 0)
		return syntax_error(wanted->name, path, e);

	bool failed = git_config_foreach(config, visit, &versions) ||
		      git_config_foreach(config, visit, &entries);
	git_config_free(config);
	return failed ? -1 : 0;
}

int gitconfig_parse(const char *name, const char *bytes, size_t size, gitconfig_fn *each, void *arg,
		    struct err *e)
{
	AUTO_BUF struct buf text = { 0 };
	AUTO_BUF struct buf numbered = { 0 };

	if (size > GITCONFIG_SIZE_MAX)
		return err_set(e, 0, "%s is larger than %d KiB", name, GITCONFIG_SIZE_MAX >> 10);
	if (size == 0)
		return 0;
	buf_add(&text, bytes, size);
	text_normalise(&text);
	if (number_lines(name, &text, &numbered, e) == 0 &&
	    parse_numbered(&numbered, &(struct reading){ name, each, arg, e }) == 0)
		return 0;
	e->code = 0;
	return -1;
}

int gitconfig_read(const char *path, gitconfig_fn *each, void *arg, struct err *e)
{
	AUTO_BUF struct buf bytes = { 0 };

	if (file_read(AT_FDCWD, path, GITCONFIG_SIZE_MAX, &bytes, e) < 0)
		return -1;
	return gitconfig_parse(path, bytes.data, bytes.len, each, arg, e);
}

#include "base/gitconfig.h"

#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"

struct reading {
	const char *name;
	gitconfig_fn *each;
	void *arg;
	struct err *e;
	bool failed;
};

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

static void visit(void *arg, const struct gitconfig_entry *found)
{
	struct reading *r = arg;
	struct gitconfig_entry entry = *found;
	AUTO_FREE char *origin =
		r->each == check_version ? NULL : xasprintf("%s:%u", r->name, found->line);

	entry.origin = origin;
	if (!r->failed && r->each(r->arg, &entry, r->e) < 0)
		r->failed = err_wrap(r->e, "%s:%u", r->name, found->line);
}

static int read_all(const struct buf *text, struct reading r)
{
	struct err fault;
	unsigned line = gitconfig_parse_typed(buf_text(text), text->len, visit, &r, &fault);

	if (line && !r.failed)
		return err_set(r.e, 0, "%s:%u: %s", r.name, line, fault.text);
	if (r.failed)
		r.e->code = 0;
	return r.failed ? -1 : 0;
}

int gitconfig_parse(const char *name, const char *bytes, size_t size, gitconfig_fn *each, void *arg,
		    struct err *e)
{
	AUTO_BUF struct buf text = { 0 };
	struct reading wanted = { .each = each, .arg = arg };

	if (size > GITCONFIG_SIZE_MAX)
		return err_set(e, 0, "%s is larger than %d KiB", name, GITCONFIG_SIZE_MAX >> 10);
	if (size == 0)
		return 0;
	buf_add(&text, bytes, size);
	/* The first pass finds a newer version or bad syntax before any entry counts. */
	if (text_accept(name, &text, e) < 0 ||
	    read_all(&text, (struct reading){ name, check_version, NULL, e, false }) < 0)
		return -1;
	return read_all(&text, (struct reading){ name, pass_on, &wanted, e, false });
}

int gitconfig_read(const char *path, gitconfig_fn *each, void *arg, struct err *e)
{
	AUTO_BUF struct buf bytes = { 0 };

	if (file_read(AT_FDCWD, path, GITCONFIG_SIZE_MAX, &bytes, e) < 0)
		return -1;
	return gitconfig_parse(path, bytes.data, bytes.len, each, arg, e);
}

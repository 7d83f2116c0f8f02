#include "tui/cli/summary.h"

#include <inttypes.h>

#include "base/mem.h"
#include "base/units.h"
#include "tui/cli/print.h"

enum { SHOWN_MAX = 12 };

static void print_file(const json_t *file)
{
	const char *flag = js_str(file, "flag", NULL);
	int64_t added = js_int(file, "added", 0), removed = js_int(file, "removed", 0);
	AUTO_BUF struct buf notes = { 0 };

	if (added + removed > 0)
		buf_printf(&notes, "  +%" PRId64 " -%" PRId64, added, removed);
	if (js_is(file, "by", "user") || js_is(file, "by", "both"))
		buf_puts(&notes, js_is(file, "by", "user") ? "  (by you)" : "  (by both)");
	if (flag)
		buf_printf(&notes, "  ! %s", flag);
	print_aside("    %s %s%s", js_str(file, "status", "M"), js_str(file, "path", ""),
		    buf_text(&notes));
}

static size_t count_users(const json_t *summary)
{
	const json_t *files = json_object_get(summary, "files");
	size_t count = 0;

	for (size_t i = 0; i < json_array_size(files); i++)
		count += js_is(json_array_get(files, i), "by", "user");
	return count;
}

/* A flagged file is listed however many come before it. */
static void print_files(const json_t *summary)
{
	const json_t *files = json_object_get(summary, "files");
	int64_t count = js_int(summary, "file_count", 0), shown = 0;
	int64_t folded = js_int(json_object_get(summary, "folded"), "files", 0);
	size_t users = count_users(summary);
	AUTO_FREE char *own = users ? xasprintf(", %zu of them by you alone", users) : xstrdup("");

	print_aside("  %" PRId64 " file%s %s%s", count, units_plural(count),
		    js_bool(summary, "staged") ? "staged" : "changed", own);
	for (size_t i = 0; i < json_array_size(files); i++) {
		if (i < SHOWN_MAX || js_str(json_array_get(files, i), "flag", NULL)) {
			print_file(json_array_get(files, i));
			shown++;
		}
	}
	if (count > shown + folded)
		print_aside("    and %" PRId64 " more", count - shown - folded);
	if (folded)
		print_aside("    and %" PRId64 " ignored, generated or upstream's", folded);
}

static void print_items(const char *title, struct strv *items)
{
	size_t count = items->count;

	while (items->count > SHOWN_MAX)
		strv_remove(items, items->count - 1);
	if (count > SHOWN_MAX)
		strv_addf(items, "and %zu more", count - SHOWN_MAX);

	AUTO_FREE char *joined = strv_join(items, ", ");
	if (count > 0)
		print_aside("  %s: %s", title, joined);
	strv_free(items);
}

static void print_hosts(const json_t *hosts, const char *title, const char *verdict)
{
	struct strv items = { 0 };

	for (size_t i = 0; i < json_array_size(hosts); i++) {
		const json_t *host = json_array_get(hosts, i);

		if (js_is(host, "verdict", verdict))
			strv_addf(&items, "%s:%" PRId64 " x%" PRId64, js_str(host, "host", ""),
				  js_int(host, "port", 0), js_int(host, "count", 1));
	}
	print_items(title, &items);
}

static void print_secrets(const json_t *secrets)
{
	struct strv items = { 0 };

	for (size_t i = 0; i < json_array_size(secrets); i++) {
		const json_t *use = json_array_get(secrets, i);

		strv_addf(&items, "%s at %s x%" PRId64, js_str(use, "name", ""),
			  js_str(use, "host", ""), js_int(use, "count", 1));
	}
	print_items("secrets used", &items);
}

static void print_refusals(const json_t *summary)
{
	const json_t *hidden = json_object_get(summary, "hidden");
	struct strv fit = { 0 }, credentials = { 0 }, calls = { 0 };

	for (size_t i = 0; i < json_array_size(hidden); i++) {
		const json_t *it = json_array_get(hidden, i);

		strv_add(js_bool(it, "credentials") ? &credentials : &fit, js_str(it, "path", ""));
	}
	js_to_strv(json_object_get(summary, "calls"), &calls);
	print_items("hidden, unless you start with --ro PATH", &fit);
	print_items("hidden, and may hold credentials", &credentials);
	print_items("system calls refused", &calls);
}

static void print_beside(const json_t *list)
{
	for (size_t i = 0; i < json_array_size(list); i++)
		print_aside("  ! %s is outside the workspace, and was kept in %s",
			    js_str(json_array_get(list, i), "path", ""),
			    js_str(json_array_get(list, i), "kept", ""));
}

static void print_unkept(const json_t *list)
{
	for (size_t i = 0; i < json_array_size(list); i++)
		if (json_is_string(json_array_get(list, i)))
			print_aside("  ! %s", json_string_value(json_array_get(list, i)));
}

static void print_last_screen(const json_t *lines)
{
	for (size_t i = 0; i < json_array_size(lines); i++) {
		const char *line = json_string_value(json_array_get(lines, i));

		print_aside("| %s", line ? line : "");
	}
}

static void print_next_steps(const char *name, bool staged)
{
	print_aside("  to review:    bellglass diff %s", name);
	if (staged) {
		print_aside("  to apply:     bellglass apply %s", name);
		print_aside("  to drop:      bellglass discard %s", name);
	} else {
		print_aside("  to roll back: bellglass rollback %s 0", name);
	}
}

void summary_print(const char *name, const json_t *ending, bool brief)
{
	const json_t *summary = json_object_get(ending, "summary");
	const json_t *hosts = json_object_get(summary, "hosts");
	const json_t *secrets = json_object_get(summary, "secrets");
	struct strv left_out = { 0 };
	bool staged = js_bool(summary, "staged"), undoable = !staged && js_bool(summary, "authors");
	bool changed = js_int(summary, "file_count", 0) > 0;

	js_to_strv(json_object_get(summary, "left_out"), &left_out);
	print_last_screen(json_object_get(summary, "screen"));
	if (js_str(ending, "error", NULL))
		print_notice("%s", js_str(ending, "error", ""));
	if (brief && !changed && !json_object_get(summary, "hidden") &&
	    !json_object_get(summary, "calls") &&
	    left_out.count + json_array_size(hosts) + json_array_size(secrets) == 0)
		return;
	print_notice("session %s ended with status %" PRId64, name, js_int(ending, "status", 0));
	print_files(summary);
	changed |= undoable && left_out.count;
	print_items(staged     ? "also changed, but never applied"
		    : undoable ? "also changed, not in the diff, but a rollback covers them"
			       : "also changed, and no rollback can restore them",
		    &left_out);
	/* Without a screen, a notice has said so. */
	if (!brief) {
		print_beside(json_object_get(summary, "beside"));
		print_unkept(json_object_get(summary, "unkept"));
	}
	print_hosts(hosts, "hosts reached", "allowed");
	print_hosts(hosts, "reached around the gate", "bypassed");
	print_hosts(hosts, "hosts refused", "denied");
	print_hosts(hosts, "never answered", "missed");
	print_secrets(secrets);
	print_refusals(summary);
	if (changed)
		print_next_steps(name, staged);
}

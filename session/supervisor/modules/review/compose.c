#include "session/supervisor/modules/review/compose.h"

#include <string.h>
#include <sys/param.h>

#include "base/mem.h"
#include "base/paths_below.h"
#include "base/text.h"
#include "session/supervisor/modules/guard/guarded.h"

/* A shell that drops the rest of a bad line drops only what it has read, which may be 1 KiB. */
enum { ROW_MAX = 900 };

static void add_row(struct buf *out, const char *indent, const char *text, size_t size)
{
	AUTO_BUF struct buf safe = { 0 };

	for (size_t at = 0, run; at < size; at += run + 1) {
		run = MIN(strcspn(text + at, "\t"), size - at);
		text_escape(&safe, text + at, run);
		buf_puts(&safe, at + run < size ? "\t" : "");
	}
	const char *left = buf_text(&safe);

	do {
		size_t kept = 0;

		for (size_t cost = 0;
		     left[kept] && (cost < ROW_MAX || (left[kept] & 0xc0) == 0x80);)
			cost += left[kept++] == '\t' ? 4 : 1;
		buf_printf(out, "\n|%s%.*s", indent, (int)kept, left);
		left += kept;
	} while (*left);
}

static void add_text(struct buf *out, const char *text)
{
	for (size_t size; text && *text; text += size + (text[size] != '\0'))
		add_row(out, " ", text, size = strcspn(text, "\n"));
}

/* Checkpoints cover what --hide keeps from the agent. */
static bool is_hidden(const struct session *s, const char *path)
{
	AUTO_FREE char *whole = xasprintf("%s/%s", s->workspace, path);
	const struct guarded_tree *t = guarded_over(s, whole);

	for (size_t i = 0; t && paths_below(whole, t->target) && i < t->hidden.count; i++)
		if (paths_within(paths_below(whole, t->target), t->hidden.items[i]))
			return true;
	for (size_t i = 0; i < s->plan.mount_count; i++) {
		const struct mount *m = &s->plan.mounts[i];

		if ((m->kind == MOUNT_HIDE || m->kind == MOUNT_TMPFS) &&
		    paths_within(m->target, s->workspace) && paths_within(whole, m->target))
			return true;
	}
	return false;
}

static const char *remark_on(const json_t *comment)
{
	if (js_is(comment, "kind", "revert"))
		return js_int(comment, "line", 0) ? " (I reverted this change; leave it out)"
						  : " (I reverted the changes to this file)";
	if (js_bool(comment, "changed"))
		return " (changed since I wrote this)";
	return js_int(comment, "line", 0) && !js_int(comment, "count", 0) ? " (removed lines)" : "";
}

static void add_heading(struct buf *out, const json_t *comment, const char *path)
{
	long long line = js_int(comment, "line", 0), count = js_int(comment, "count", 0);
	AUTO_BUF struct buf heading = { 0 };

	buf_puts(&heading, path);
	if (line)
		buf_printf(&heading, ":%lld", line);
	if (count > 1 && js_is(comment, "kind", "comment") && !js_bool(comment, "changed"))
		buf_printf(&heading, "-%lld", line + count - 1);
	buf_puts(&heading, remark_on(comment));
	buf_puts(out, "\n|");
	add_row(out, " ", heading.data, heading.len);
}

static void add_quote(struct buf *out, const json_t *comment)
{
	json_t *line;
	size_t i;

	json_array_foreach (json_object_get(comment, "quote"), i, line) {
		AUTO_FREE char *text = js_bytes(line);

		if (text)
			add_row(out, " > ", text, strlen(text));
	}
	if (js_int(comment, "more", 0))
		buf_printf(out, "\n| > [%lld more lines]", (long long)js_int(comment, "more", 0));
}

void compose_review(const struct session *s, const json_t *comments, struct buf *out)
{
	json_t *comment;
	size_t i;

	buf_puts(out, "Please act on my review of your changes. "
		      "Each part has a place, its quoted lines, and what I have to say.");
	json_array_foreach (comments, i, comment) {
		AUTO_FREE char *path = js_bytes(json_object_get(comment, "path"));
		AUTO_FREE char *text = js_bytes(json_object_get(comment, "text"));

		if (!path)
			continue;
		add_heading(out, comment, path);
		if (js_bool(comment, "withheld") || is_hidden(s, path))
			buf_puts(out, "\n| [not quoted: the file holds secrets, or is hidden]");
		else
			add_quote(out, comment);
		add_text(out, text);
	}
}

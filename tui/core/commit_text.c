#include "tui/core/commit_text.h"

#include <inttypes.h>
#include <string.h>

#include "base/mem.h"
#include "base/units.h"

struct writer {
	commit_text_fn *say;
	void *arg;
};

PRINTF(3, 4) static void put(const struct writer *w, enum tone tone, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	AUTO_FREE char *text = xvasprintf(fmt, args);

	va_end(args);
	w->say(w->arg, tone, text);
}

static void put_name(const struct writer *w, enum tone tone, const json_t *file)
{
	AUTO_FREE char *path = js_bytes(json_object_get(file, "path"));
	const char *mode = js_str(file, "mode", NULL), *note = js_str(file, "note", NULL);

	put(w, tone, "%s %s%s%s%s%s", js_str(file, "status", "?"), path ? path : "",
	    mode ? "  mode " : "", mode ? mode : "", note ? "  " : "", note ? note : "");
}

/* A tab would be shown as an escape. */
static void put_line(const struct writer *w, const json_t *line)
{
	const char *kind = js_str(line, "kind", " ");
	AUTO_FREE char *text = js_bytes(json_object_get(line, "text"));
	AUTO_BUF struct buf spaced = { 0 };

	for (const char *c = text ? text : ""; *c; c++)
		buf_add(&spaced, *c == '\t' ? "    " : c, *c == '\t' ? 4 : 1);
	put(w,
	    *kind == '+'   ? TONE_ADDED
	    : *kind == '-' ? TONE_REMOVED
			   : TONE_PLAIN,
	    "%s%s", kind, buf_text(&spaced));
}

static void put_files(const struct writer *w, const json_t *files)
{
	json_t *file, *hunk, *line;
	size_t i, h, l;

	json_array_foreach (files, i, file) {
		put(w, TONE_PLAIN, "%s", "");
		put_name(w, TONE_BOLD, file);
		json_array_foreach (json_object_get(file, "hunks"), h, hunk) {
			put(w, TONE_ACCENT, "%s", js_str(hunk, "header", ""));
			json_array_foreach (json_object_get(hunk, "lines"), l, line)
				put_line(w, line);
		}
	}
}

static void put_runs(const struct writer *w, const json_t *preview)
{
	const json_t *left_out = json_object_get(preview, "left_out");
	int64_t changed = js_int(preview, "changed", 0);
	AUTO_STRV struct strv hooks = { 0 }, paths = { 0 };

	js_to_strv(json_object_get(preview, "runs"), &hooks);
	if (!hooks.count)
		return;
	for (size_t i = 0; i < json_array_size(left_out); i++)
		strv_add(&paths, js_str(json_array_get(left_out, i), "path", ""));
	AUTO_FREE char *names = strv_join(&hooks, ", "), *others = strv_join(&paths, ", ");

	put(w, TONE_WARN, "Git runs %s on your host, outside the sandbox.", names);
	if (changed || paths.count)
		put(w, TONE_WARN,
		    "A hook can run any file, as tests do. Changed in this session: %" PRId64
		    " file%s%s%s.",
		    changed, units_plural(changed), paths.count ? ", and " : "", others);
}

void commit_text_summary(const json_t *preview, commit_text_fn *say, void *arg)
{
	const struct writer w = { say, arg };
	const json_t *files = json_object_get(preview, "files");
	const json_t *hooks = json_object_get(preview, "hooks");

	if (files) {
		put(&w, TONE_BOLD, "To %s, as %s%s", js_str(preview, "branch", "a detached HEAD"),
		    js_str(preview, "author", ""), js_bool(preview, "signed") ? ", signed" : "");
		put(&w, TONE_DIM, "All that is in git's index, whoever added it:");
	}
	for (size_t i = 0; i < json_array_size(files); i++)
		put_name(&w, TONE_PLAIN, json_array_get(files, i));
	put_runs(&w, preview);
	if (json_array_size(hooks))
		put(&w, TONE_BAD, "! Git may run these, and they changed during the session:");
	put_files(&w, hooks);
}

void commit_text_hunks(const json_t *preview, commit_text_fn *say, void *arg)
{
	const struct writer w = { say, arg };

	if (json_array_size(json_object_get(preview, "hooks")) &&
	    json_array_size(json_object_get(preview, "files"))) {
		put(&w, TONE_PLAIN, "%s", "");
		put(&w, TONE_DIM, "To be committed:");
	}
	put_files(&w, json_object_get(preview, "files"));
}

void commit_text_lines(const json_t *text, commit_text_fn *say, void *arg)
{
	AUTO_FREE char *bytes = js_bytes(text);
	AUTO_STRV struct strv lines = { 0 };

	strv_split(&lines, bytes ? bytes : "", "\r\n");
	for (size_t i = 0; i < lines.count; i++) {
		for (char *tab; (tab = strchr(lines.items[i], '\t'));)
			*tab = ' ';
		say(arg, TONE_PLAIN, lines.items[i]);
	}
}

#include "tui/panes/file_list.h"

#include <string.h>
#include <sys/param.h>

#include "base/mem.h"
#include "tui/widgets/items.h"

enum { INDENT_MAX = 8 };

static void add_row(struct file_list *f, struct file_list_row row)
{
	f->rows = xgrow(f->rows, &f->room, f->count, sizeof row);
	f->rows[f->count++] = row;
}

static const char *path_at(const struct file_list *f, int file)
{
	return js_str(item_at(f->all, file), "path", "");
}

/* Paths are sorted, so a folder needs a row where the file before is not in it. */
static void add_file(struct file_list *f, int file)
{
	const char *path = path_at(f, file), *previous = path_at(f, file - 1);
	struct file_list_row row = { .file = file };

	for (const char *slash; f->tree && (slash = strchr(path + row.from, '/')); row.depth++) {
		size_t end = (size_t)(slash - path) + 1;

		if (strncmp(path, previous, end) != 0 && row.depth < INDENT_MAX)
			add_row(f, (struct file_list_row){ file, true, row.depth, row.from, end });
		if (row.depth == INDENT_MAX)
			break;
		row.from = end;
	}
	row.to = strlen(path);
	add_row(f, row);
}

static bool is_by_user(const json_t *file)
{
	return js_is(file, "by", "user") || js_is(file, "by", "both");
}

/* What nobody is known to have changed may be the agent's. */
static bool is_wanted(const struct file_list *f, const json_t *file)
{
	if (f->author == FILE_LIST_BY_USER)
		return is_by_user(file);
	return f->author == FILE_LIST_BY_ANYONE || !js_is(file, "by", "user");
}

void file_list_load(struct file_list *f, const json_t *all)
{
	json_decref(f->all);
	f->all = json_array();
	f->count = 0;
	f->mixed = false;
	for (int i = 0; i < count_of(all); i++) {
		f->mixed |= is_by_user(item_at(all, i));
		if (is_wanted(f, item_at(all, i)))
			json_array_append(f->all, item_at(all, i));
	}
	for (int i = 0; i < count_of(f->all); i++)
		add_file(f, i);
}

void file_list_free(struct file_list *f)
{
	json_decref(f->all);
	json_decref(f->seen);
	free(f->rows);
	*f = (struct file_list){ 0 };
}

int file_list_find(const struct file_list *f, const json_t *path)
{
	for (int i = 0; i < count_of(f->all); i++)
		if (json_equal(json_object_get(item_at(f->all, i), "path"), path))
			return i;
	return -1;
}

int file_list_row_of(const struct file_list *f, int file)
{
	for (size_t i = 0; i < f->count; i++)
		if (f->rows[i].file == file && !f->rows[i].folder)
			return (int)i;
	return 0;
}

int file_list_latest(const struct file_list *f)
{
	const char *latest = "";
	int found = count_of(f->all) ? 0 : -1;

	for (int i = 0; i < count_of(f->all); i++) {
		const char *stamp = js_str(item_at(f->all, i), "modified", "");

		if (strcmp(stamp, latest) > 0) {
			latest = stamp;
			found = i;
		}
	}
	return found;
}

static bool is_seen(const struct file_list *f, const json_t *file)
{
	return json_equal(json_object_get(f->seen, js_str(file, "path", "")),
			  json_object_get(file, "version"));
}

bool file_list_toggle_seen(struct file_list *f, const json_t *file)
{
	if (!f->seen)
		f->seen = json_object();
	if (is_seen(f, file))
		json_object_del(f->seen, js_str(file, "path", ""));
	else
		json_object_set(f->seen, js_str(file, "path", ""),
				json_object_get(file, "version"));
	return is_seen(f, file);
}

static void add_status(const json_t *file, bool seen, struct line *out)
{
	const char *status = js_str(file, "status", "?");
	enum tone tone = *status == 'A' ? TONE_GOOD : *status == 'D' ? TONE_BAD : TONE_WARN;

	line_addf(out, seen ? TONE_DIM : tone, "%s ", seen ? "✓" : status);
}

static void add_author(const json_t *file, struct line *out)
{
	if (js_is(file, "by", "user"))
		line_add(out, TONE_ACCENT, "you");
	else if (js_is(file, "by", "both"))
		line_add(out, TONE_WARN, "both");
	else if (js_is(file, "by", "agent"))
		line_add(out, TONE_DIM, "agent");
}

static void add_size(const json_t *file, struct line *out)
{
	if (js_bool(file, "binary") || js_bool(file, "large"))
		line_add(out, TONE_DIM, js_bool(file, "binary") ? "binary" : "large");
	else if (number_of(file, "added") || number_of(file, "removed"))
		line_add_counts(out, number_of(file, "added"), number_of(file, "removed"));
	else if (js_str(file, "mode", NULL))
		line_add(out, TONE_DIM, "mode");
}

static void add_name(const json_t *file, const struct file_list_row *row, enum tone tone,
		     struct line *out)
{
	AUTO_JSON json_t *part =
		json_stringn(js_str(file, "path", "") + row->from, row->to - row->from);

	if (!row->folder && js_str(file, "old_path", NULL)) {
		line_add_member(out, TONE_DIM, file, "old_path");
		line_add(out, TONE_DIM, " → ");
	}
	line_add_json(out, tone, part);
}

/* A flag is never lost: without room for its words, its sign stays. */
void file_list_render(const void *files, int index, int width, struct line *out)
{
	const struct file_list *f = files;
	const struct file_list_row *row = &f->rows[index];
	const json_t *file = item_at(f->all, row->file);
	AUTO_LINE struct line name = { 0 }, flag = { 0 }, size = { 0 };
	bool seen = is_seen(f, file);

	line_fill(out, TONE_PLAIN, ' ', 2 * row->depth);
	if (row->folder) {
		add_name(file, row, TONE_ACCENT, out);
		return;
	}
	add_status(file, seen, out);
	add_name(file, row, seen ? TONE_DIM : TONE_PLAIN, &name);
	add_size(file, &size);
	if (f->mixed && js_str(file, "by", NULL)) {
		struct line right = { 0 };

		add_author(file, &right);
		line_add(&right, TONE_PLAIN, size.count ? " " : "");
		line_join(&right, &size);
		size = right;
	}

	int room = width - out->width - size.width - 1;

	if (js_str(file, "flag", NULL)) {
		line_addf(&flag, TONE_WARN, " ! %s", js_str(file, "flag", ""));
		line_clip(&flag, MAX(room - name.width, 3));
	}
	line_clip_start(&name, room - flag.width);
	line_join(out, &name);
	line_join(out, &flag);
	line_spread(out, &size, width);
}

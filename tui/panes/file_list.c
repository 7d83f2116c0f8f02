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

enum group { GROUP_FLAGGED, GROUP_PLAIN, GROUP_FOLDED, GROUPS };

static enum group group_of(const json_t *file)
{
	return json_object_get(file, "flag")   ? GROUP_FLAGGED
	       : json_object_get(file, "fold") ? GROUP_FOLDED
					       : GROUP_PLAIN;
}

/* A group's paths are sorted, so a folder needs a row where the file before is not in it. */
static void add_file(struct file_list *f, int file, bool first)
{
	const char *path = path_at(f, file), *previous = first ? "" : path_at(f, file - 1);
	struct file_list_row row = { .file = file };

	for (const char *slash; f->tree && (slash = strchr(path + row.from, '/')); row.depth++) {
		size_t end = (size_t)(slash - path) + 1;

		if (strncmp(path, previous, end) != 0 && row.depth < INDENT_MAX)
			add_row(f, (struct file_list_row){ file, true, false, row.depth, row.from,
							   end });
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

static void add_group(struct file_list *f, const json_t *files)
{
	for (int i = 0; i < count_of(files); i++) {
		json_array_append(f->all, item_at(files, i));
		add_file(f, count_of(f->all) - 1, i == 0);
	}
}

void file_list_load(struct file_list *f, const json_t *all, json_t *folded)
{
	AUTO_JSON json_t *groups = json_pack("[[][][]]");

	json_decref(f->all);
	free(mem_take(&f->source));
	item_keep(&f->folded, folded);
	f->all = json_array();
	f->count = 0;
	f->mixed = false;
	f->listed = count_of(all);
	f->listed_folded = 0;
	for (int i = 0; i < count_of(all); i++) {
		json_t *file = item_at(all, i);
		enum group group = group_of(file);

		f->listed_folded += group == GROUP_FOLDED;
		f->mixed |= (f->open || group != GROUP_FOLDED) && is_by_user(file);
		if (!f->source)
			f->source = js_bytes(json_object_get(file, "source"));
		if (is_wanted(f, file))
			json_array_append(item_at(groups, (int)group), file);
	}
	add_group(f, item_at(groups, GROUP_FLAGGED));
	f->flagged = count_of(f->all);
	add_group(f, item_at(groups, GROUP_PLAIN));
	f->fold_row = number_of(folded, "files") ? (int)f->count : -1;
	if (f->fold_row >= 0)
		add_row(f, (struct file_list_row){ .file = -1, .fold = true });
	if (f->open)
		add_group(f, item_at(groups, GROUP_FOLDED));
}

long long file_list_unlisted(const struct file_list *f, long long total)
{
	return total - f->listed - (f->open ? 0 : number_of(f->folded, "files") - f->listed_folded);
}

void file_list_free(struct file_list *f)
{
	json_decref(f->all);
	json_decref(f->folded);
	free(f->source);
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
	int found = -1;

	for (int i = 0; i < count_of(f->all); i++) {
		const json_t *file = item_at(f->all, i);
		const char *stamp = js_str(file, "modified", "");

		if (json_object_get(file, "fold") || js_bool(file, "ignored"))
			continue;
		if (found < 0 || strcmp(stamp, latest) > 0) {
			latest = stamp;
			found = i;
		}
	}
	return found;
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

static void add_fold(const struct file_list *f, struct line *out)
{
	static const char *const kinds[] = { "ignored", "generated", "upstream" };
	const char *gap = "";

	line_add(out, TONE_ACCENT, f->open ? "- " : "+ ");
	for (size_t i = 0; i < COUNT(kinds); i++) {
		long long count = number_of(f->folded, kinds[i]);

		if (!count)
			continue;
		if (f->source && strcmp(kinds[i], "upstream") == 0)
			line_addf(out, TONE_DIM, "%s%lld as in %s", gap, count, f->source);
		else
			line_addf(out, TONE_DIM, "%s%lld %s", gap, count, kinds[i]);
		gap = ", ";
	}
}

/* A flag is never lost: without room for its words, its sign stays. */
void file_list_render(const void *files, int index, int width, struct line *out)
{
	const struct file_list *f = files;
	const struct file_list_row *row = &f->rows[index];
	const json_t *file = item_at(f->all, row->file);
	AUTO_LINE struct line name = { 0 }, flag = { 0 }, size = { 0 };
	bool seen = js_bool(file, "reviewed");

	if (row->fold) {
		add_fold(f, out);
		return;
	}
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

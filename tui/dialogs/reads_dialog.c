/* The files of the workspace that the agent has read. */
#include "base/units.h"
#include "tui/core/topics.h"
#include "tui/dialogs/dialogs.h"

static void write_file(const json_t *file, struct page *page)
{
	struct line l = { 0 }, path = { 0 };

	line_add_time(&l, TONE_DIM, js_str(file, "time", NULL));
	line_add(&l, TONE_PLAIN, "  ");
	line_add_member(&path, TONE_PLAIN, file, "path");
	line_clip_start(&path, page->width - l.width);
	line_join(&l, &path);
	page_add(page, &l, NULL);
}

static void build(struct app *app, struct dialog *s)
{
	const json_t *reads = app->topics[TOPIC_READS], *files = json_object_get(reads, "files");
	long long count = number_of(reads, "count");

	for (int i = 0; i < count_of(files); i++)
		write_file(item_at(files, i), &s->page);
	if (count > count_of(files))
		page_say(&s->page, TONE_DIM, "and %lld earlier", count - count_of(files));
	if (count)
		line_addf(&s->summary, TONE_DIM, "%lld file%s, newest first", count,
			  units_plural(count));
	else if (topics_workspace_is_bare(app))
		page_say(&s->page, TONE_BAD, "Reads are not seen: the workspace has no guard.");
	else
		page_say(&s->page, TONE_DIM, "%s",
			 reads ? "The agent has read no file of the workspace." : "Looking…");
}

const struct dialog_kind reads_dialog = { .title = "read by the agent",
					  .topic = "reads",
					  .build = build };

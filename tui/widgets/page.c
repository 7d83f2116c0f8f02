#include "tui/widgets/page.h"

#include "base/mem.h"

enum { LABEL_WIDTH = 13 };

void page_add(struct page *p, struct line *l, json_t *item)
{
	p->rows = xgrow(p->rows, &p->room, p->count, sizeof *p->rows);
	p->rows[p->count++] = (struct page_row){ *l, json_incref(item) };
	*l = (struct line){ 0 };
}

void page_wrap(struct page *p, struct line *l, int indent)
{
	int margin = 0;

	do {
		struct line head = { 0 };

		line_fill(&head, TONE_PLAIN, ' ', margin);
		line_break(l, &head, p->width - margin);
		page_add(p, &head, NULL);
		margin = MIN(indent, p->width / 2);
	} while (l->count);
	line_free(l);
}

void page_say(struct page *p, enum tone tone, const char *fmt, ...)
{
	struct line l = { 0 };
	va_list args;

	va_start(args, fmt);
	AUTO_FREE char *text = xvasprintf(fmt, args);
	va_end(args);
	line_add(&l, tone, text);
	page_wrap(p, &l, 0);
}

void page_gap(struct page *p)
{
	page_add(p, &(struct line){ 0 }, NULL);
}

void page_field(struct page *p, const char *label, struct line *value)
{
	for (; value->count; label = "") {
		struct line l = { 0 };

		line_add(&l, TONE_DIM, label);
		line_fit(&l, LABEL_WIDTH - 1);
		line_add(&l, TONE_PLAIN, " ");
		line_break(value, &l, p->width - LABEL_WIDTH);
		page_add(p, &l, NULL);
	}
	line_free(value);
}

void page_member(struct page *p, const char *label, enum tone tone, const json_t *object,
		 const char *key)
{
	struct line value = { 0 };

	line_add_member(&value, tone, object, key);
	page_field(p, label, &value);
}

json_t *page_item(const struct page *p)
{
	return (size_t)p->list.cursor < p->count ? p->rows[p->list.cursor].item : NULL;
}

void page_clear(struct page *p)
{
	for (size_t i = 0; i < p->count; i++) {
		line_free(&p->rows[i].line);
		json_decref(p->rows[i].item);
	}
	free(p->rows);
	p->rows = NULL;
	p->count = p->room = 0;
}

void page_render(const void *page, int index, UNUSED int width, struct line *out)
{
	line_append(out, &((const struct page *)page)->rows[index].line);
}

/* All that the board knows of the item under its cursor, with nothing cut short. */
#include "base/units.h"
#include "tui/board/private.h"
#include "tui/requests/held_write.h"
#include "tui/widgets/session_text.h"

/* Returns how many of the rows have to be seen before it is allowed. */
static size_t write_request(const json_t *request, struct page *page)
{
	static const char *const members[] = { "secret", "action", "method", "path", "command" };

	page_member(page, "session", TONE_BOLD, request, "name");
	page_member(page, "request", TONE_PLAIN, request, "text");
	page_member(page, "for", TONE_BOLD, request, "subject");
	page_member(page, "! warning", TONE_WARN, request, "warning");
	if (held_write_is(request)) {
		held_write_page(request, page);
		return page->count;
	}
	size_t vital = page->count;

	for (size_t i = 0; i < COUNT(members); i++)
		page_member(page, members[i], TONE_PLAIN, request, members[i]);
	return vital;
}

static void write_check(const json_t *record, struct page *page)
{
	const json_t *check = json_object_get(record, "check");
	struct line l = { 0 };

	if (!json_is_object(check))
		return;
	line_add(&l, board_check_tone(record), session_text_check(record).text);
	if (js_is(check, "result", "failed"))
		line_addf(&l, TONE_PLAIN, " (status %lld)", number_of(check, "status"));
	line_add(&l, TONE_DIM, " · ");
	line_add_member(&l, TONE_PLAIN, check, "command");
	page_field(page, "check", &l);
}

static void write_session(const json_t *record, struct page *page)
{
	const json_t *tokens = json_object_get(record, "tokens");
	struct line l = { 0 };

	page_member(page, "task", TONE_BOLD, record, "task");
	line_add_member(&l, TONE_PLAIN, record, "agent");
	line_addf(&l, TONE_PLAIN, " on %s, ", js_str(record, "row", ""));
	line_add(&l, board_activity_tone(record), session_text_activity(record).text);
	if (js_str(record, "since", NULL)) {
		line_add(&l, TONE_PLAIN, " since ");
		line_add_time(&l, TONE_PLAIN, js_str(record, "since", NULL));
	}
	page_field(page, "agent", &l);
	line_add_member(&l, TONE_PLAIN, record, "workspace");
	line_add(&l, TONE_DIM, js_bool(record, "staged") ? " · staged" : "");
	line_add(&l, TONE_DIM, js_str(record, "branch", NULL) ? " · " : "");
	line_add_member(&l, TONE_PLAIN, record, "branch");
	page_field(page, "workspace", &l);
	line_add(&l, TONE_PLAIN, session_text_changes(record).text);
	page_field(page, "changes", &l);
	if (json_is_object(tokens))
		line_addf(&l, TONE_PLAIN, "%lld in, of which %lld cached; %lld out",
			  number_of(tokens, "input"), number_of(tokens, "cached"),
			  number_of(tokens, "output"));
	page_field(page, "tokens", &l);
	write_check(record, page);
}

void board_write_detail(UNUSED struct app *app, struct dialog *s, json_t *item)
{
	if (board_is_request(item))
		((struct board *)s->own)->vital = (int)write_request(item, &s->detail);
	else
		write_session(item, &s->detail);
}

/* What the message line has said. */
#include "tui/core/feedback.h"
#include "tui/dialogs/dialogs.h"

static void build(struct app *app, struct dialog *s)
{
	feedback_write(app, &s->page);
}

void messages_show(struct app *app, UNUSED const char *argument)
{
	static const struct dialog_kind kind = { .title = "messages", .build = build };

	dialog_open(app, &kind);
}

/* What the message line has said. */
#include "tui/core/feedback.h"
#include "tui/dialogs/dialogs.h"

static void build(struct app *app, struct dialog *s)
{
	feedback_write(app, &s->page);
}

const struct dialog_kind messages_dialog = { .title = "messages", .build = build };

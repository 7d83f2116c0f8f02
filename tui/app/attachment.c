#include "tui/app/attachment.h"

#include <event2/event.h>
#include <string.h>

#include "session/protocol/wake.h"
#include "session/records/memories.h"
#include "session/records/registry.h"
#include "tui/app/keys.h"
#include "tui/board/board.h"
#include "tui/core/draw.h"
#include "tui/core/feedback.h"
#include "tui/core/prompt.h"
#include "tui/core/remotes.h"
#include "tui/dialogs/dialog.h"
#include "tui/dialogs/matrix_job.h"
#include "tui/panes/changes_pane.h"
#include "tui/panes/egress_pane.h"
#include "tui/panes/pane_comments.h"
#include "tui/panes/terminal_pane.h"
#include "tui/remote/hosts.h"
#include "tui/remote/recordings.h"
#include "tui/requests/passphrase_prompt.h"
#include "tui/requests/pending.h"
#include "tui/term/asciicast.h"

static const struct {
	const char *name;
	void (*changed)(struct app *app);
} topics[TOPICS] = {
	[TOPIC_SESSION] = { "session", NULL },
	[TOPIC_NOTICES] = { "notices", feedback_notices },
	[TOPIC_ISOLATION] = { "isolation", NULL },
	[TOPIC_USAGE] = { "usage", NULL },
	[TOPIC_PENDING] = { "pending", pending_changed },
	[TOPIC_EGRESS] = { "egress", egress_pane_changed },
	[TOPIC_GRANTS] = { "grants", NULL },
	[TOPIC_HOST] = { "host", NULL },
	[TOPIC_CHANGES] = { "changes", changes_changed },
	[TOPIC_COMMENTS] = { "comments", pane_comments_show },
	[TOPIC_CHECKPOINTS] = { "checkpoints", NULL },
	[TOPIC_GIT] = { "git", NULL },
	[TOPIC_MASKS] = { "masks", NULL },
	[TOPIC_ACTIVITY] = { "activity", NULL },
	[TOPIC_READS] = { "reads", NULL },
};

static void on_topic(struct app *app, enum topic_id id, json_t *data)
{
	item_keep(&app->topics[id], data);
	if (topics[id].changed)
		topics[id].changed(app);
	if (app->dialog && app->dialog->kind->stale_on & 1U << id)
		app->dialog->stale = true;
	draw_paced(app);
}

/* Another machine chooses when its session ends, and could so be sent the rest of a passphrase. */
static bool awaits_passphrase(const struct app *app)
{
	return app->passphrase_prompt && remote_client_host(app->client);
}

static void on_end(struct app *app)
{
	app->orphaned |= app->from_board || board_is_shown(app) || awaits_passphrase(app);
	if (app->orphaned)
		draw_soon(app);
	else
		attachment_leave(app);
}

static void on_event(void *arg, const char *name, json_t *data)
{
	struct app *app = arg;

	if (strcmp(name, "exit") == 0 && !app->ending) {
		app->ending = json_incref(data);
		on_end(app);
	}
	for (enum topic_id id = 0; id < TOPICS; id++)
		if (strcmp(name, topics[id].name) == 0)
			on_topic(app, id, data);
}

/* The other machine has let go of the link, as it does after a day. The session may run on. */
static bool needs_new_link(const struct app *app)
{
	const struct remote *remote = remote_client_host(app->client);

	return app->lost && !app->ending && remote && remote_is_gone(remote);
}

static void on_lost(void *arg)
{
	struct app *app = arg;
	struct remote *remote = remote_client_host(app->client);

	app->lost = true;
	if (remote)
		remote_catch_up(remote);
	if (needs_new_link(app))
		draw_soon(app);
	else
		on_end(app);
}

/* A session here hands its recording over with its screen. */
static void record_remote(struct app *app)
{
	struct err e = { 0 };
	int64_t start = 0;
	int fd = recordings_open(client_name(app->client), &start, &e);

	if (fd >= 0)
		term_record(app->paint.term, fd, start);
	else if (*e.text)
		feedback_fail(app, "%s", e.text);
}

void attachment_join(struct app *app, struct client *client)
{
	pending_open(app);
	if (!client) {
		board_show(app, NULL);
		return;
	}
	json_t *names = json_pack("[s]", "exit");

	for (enum topic_id id = 0; id < TOPIC_ACTIVITY; id++)
		json_array_append_new(names, json_string(topics[id].name));
	app->client = client;
	client_listen(client, on_event, on_lost, app);
	rpc_send(app, RPC("watch", .args = json_pack("{so}", "topics", names)));
	changes_open(app);
	egress_pane_open(app);
	terminals_open(app);
	if (remote_client_host(client))
		record_remote(app);
	draw_soon(app);
}

void attachment_part(struct app *app)
{
	keys_forget(app);
	prompt_cancel(app);
	passphrase_prompt_close(app);
	dialog_close(app);
	board_close(app);
	if (app->client) {
		client_listen(app->client, NULL, NULL, NULL);
		terminals_close(app);
		egress_pane_close(app);
		changes_close(app);
	}
	pending_close(app);
	rpc_forget(app);
	for (enum topic_id id = 0; id < TOPICS; id++)
		js_drop(&app->topics[id]);
}

static struct client *open_remote(struct app *app, const char *host, const char *name,
				  struct err *e)
{
	struct remote *remote = remotes_get(app, host, e);

	return remote ? remote_client_open(remote, name, false) : NULL;
}

static struct client *open_running(struct app *app, const char *name, struct err *e)
{
	const char *there;
	AUTO_FREE char *host = hosts_split(name, &there);

	if (host)
		return open_remote(app, host, there, e);
	AUTO_JSON json_t *record = registry_find(name, e);

	if (!record)
		return NULL;
	if (js_is(record, "state", "running") || memories_mark_of(record))
		return wake_open(name, app->loop, &(struct wake){ 0 }, e);
	err_set(e, 0, "%s has ended; `bellglass resume %s` starts it again", name, name);
	return NULL;
}

static void let_go(struct app *app)
{
	client_close(mem_take(&app->client));
	js_drop(&app->ending);
	app->lost = app->orphaned = false;
}

static void rejoin(struct app *app)
{
	struct client *next = open_running(app, client_name(app->client), &(struct err){ 0 });

	if (!next) {
		attachment_leave(app);
		return;
	}
	attachment_part(app);
	let_go(app);
	attachment_join(app, next);
	feedback_fail(app, "Connecting afresh. Keys typed since the connection dropped are lost");
}

void attachment_tend(struct app *app)
{
	if (awaits_passphrase(app))
		return;
	if (needs_new_link(app))
		rejoin(app);
	if (app->orphaned) {
		AUTO_FREE char *name = xstrdup(client_name(app->client));

		attachment_part(app);
		if (remote_client_host(app->client))
			matrix_job_close(app);
		let_go(app);
		pending_open(app);
		board_show(app, name);
		feedback_say(app, "%s has ended", name);
	}
	if (!app->client && !app->dialog)
		board_show(app, NULL);
	board_tend(app);
}

void attachment_switch(struct app *app, const char *name)
{
	struct err e;

	if (app->client && strcmp(name, client_name(app->client)) == 0) {
		dialog_close(app);
		return;
	}

	struct client *next = open_running(app, name, &e);

	if (!next) {
		feedback_fail(app, "%s", e.text);
		return;
	}
	attachment_part(app);
	/* What was measured of the rows holds for one machine. */
	if (remote_client_host(next) != remote_client_host(app->client))
		matrix_job_close(app);
	let_go(app);
	app->layout.focus = PANE_AGENT;
	app->layout.hidden[PANE_AGENT] = app->layout.zoomed = false;
	attachment_join(app, next);
	feedback_say(app, "Now in %s", client_name(next));
}

void attachment_leave(struct app *app)
{
	event_base_loopbreak(app->loop);
}

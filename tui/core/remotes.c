#include "tui/core/remotes.h"

#include <string.h>

#include "tui/core/draw.h"
#include "tui/core/feedback.h"

struct held_remote {
	LIST_ENTRY(held_remote) entry;
	struct app *app;
	struct remote *remote;
	bool was_down;
};

static void on_changed(void *arg, struct remote *r)
{
	struct held_remote *held = arg;
	struct app *app = held->app;

	held->was_down |= remote_state(r) == REMOTE_DOWN;
	if (r == remote_client_host(app->client) && remote_state(r) == REMOTE_DOWN)
		feedback_fail(app,
			      "Reconnecting to %s: %s. The agent runs on, and your keys are kept",
			      remote_host(r), remote_why(r));
	else if (r == remote_client_host(app->client) && remote_state(r) == REMOTE_UP &&
		 held->was_down)
		feedback_say(app, "Reconnected to %s", remote_host(r));
	draw_soon(app);
}

void remotes_add(struct app *app, struct remote *r)
{
	if (!r)
		return;
	struct held_remote *held = xcalloc(1, sizeof *held);

	held->app = app;
	held->remote = remote_hold(r);
	LIST_INSERT_HEAD(&app->remotes, held, entry);
	remote_watch(r, on_changed, held);
}

struct remote *remotes_get(struct app *app, const char *host, struct err *e)
{
	const struct held_remote *held;

	LIST_FOREACH (held, &app->remotes, entry)
		if (strcmp(remote_host(held->remote), host) == 0 &&
		    remote_state(held->remote) != REMOTE_OVER)
			return held->remote;
	struct remote *r = remote_open(host, app->settings, false, app->loop, e);

	remotes_add(app, r);
	remote_release(r);
	return r;
}

void remotes_close(struct app *app)
{
	for (struct held_remote *held = LIST_FIRST(&app->remotes), *next; held; held = next) {
		next = LIST_NEXT(held, entry);
		remote_watch(held->remote, NULL, NULL);
		remote_release(held->remote);
		free(held);
	}
	LIST_INIT(&app->remotes);
}

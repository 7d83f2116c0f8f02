#include "tui/board/roster_remote.h"

#include <string.h>

#include "session/records/registry.h"
#include "tui/core/remotes.h"
#include "tui/remote/hosts.h"
#include "tui/remote/wire.h"

enum { SESSIONS_MAX = 2000 };

struct source {
	LIST_ENTRY(source) entry;
	struct roster *into;
	struct remote *remote;
	struct client *client;
	struct err refusal;
};

struct roster_remote {
	LIST_HEAD(, source) sources;
	struct err fault;
	struct buf faults;
};

static void on_event(void *arg, const char *event, json_t *list)
{
	struct source *s = arg;
	AUTO_JSON json_t *records = json_object();
	json_t *record;
	size_t i;

	if (strcmp(event, "refused") == 0)
		remote_client_explain(s->client, &s->refusal);
	if (strcmp(event, "sessions") != 0)
		return;
	json_array_foreach (list, i, record) {
		const char *name = js_str(record, "name", "");

		if (i >= SESSIONS_MAX || registry_check_name(name, &(struct err){ 0 }) < 0)
			continue;
		AUTO_FREE char *whole = xasprintf("%s:%s", remote_host(s->remote), name);

		js_set_text(record, "name", whole);
		js_set_text(record, "host", remote_host(s->remote));
		json_object_del(record, "id"); /* Only a request has one. */
		json_object_set(records, whole, record);
	}
	roster_set_remote(s->into, s->remote, records);
}

static void on_lost(void *arg)
{
	struct source *s = arg;

	roster_set_remote(s->into, s->remote, NULL);
}

struct roster_remote *roster_remote_open(struct app *app, struct roster *into)
{
	struct roster_remote *all = xcalloc(1, sizeof *all);
	AUTO_JSON json_t *hosts = hosts_load(&all->fault);
	const char *host;
	json_t *known;

	json_object_foreach (hosts, host, known) {
		struct remote *r = remotes_get(app, host, &all->fault);

		if (!r)
			continue;
		struct source *s =
			xmemdup(&(struct source){ .into = into, .remote = r }, sizeof *s);

		s->client = remote_client_over(r, "", remote_stream(r, WIRE_ROSTER, json_object()));
		client_listen(s->client, on_event, on_lost, s);
		LIST_INSERT_HEAD(&all->sources, s, entry);
	}
	return all;
}

void roster_remote_close(struct roster_remote *all)
{
	if (!all)
		return;
	for (struct source *s = LIST_FIRST(&all->sources), *next; s; s = next) {
		next = LIST_NEXT(s, entry);
		client_close(s->client);
		free(s);
	}
	buf_free(&all->faults);
	free(all);
}

const char *roster_remote_fault(struct roster_remote *all)
{
	static const char *const words[] = { [REMOTE_CONNECTING] = "connecting",
					     [REMOTE_DOWN] = "reconnecting",
					     [REMOTE_OVER] = "not reached" };
	struct buf *out = &all->faults;
	const struct source *s;

	buf_resize(out, 0);
	buf_puts(out, all->fault.text);
	LIST_FOREACH (s, &all->sources, entry) {
		const char *word = words[remote_state(s->remote)];

		if (*s->refusal.text)
			buf_printf(out, "%s%s", out->len ? " · " : "", s->refusal.text);
		else if (word)
			buf_printf(out, "%s%s: %s", out->len ? " · " : "", remote_host(s->remote),
				   word);
	}
	return out->len ? out->data : NULL;
}

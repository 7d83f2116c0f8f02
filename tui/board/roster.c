#include "tui/board/roster.h"

#include <string.h>

#include "base/dir.h"
#include "base/paths.h"
#include "base/timer.h"
#include "base/watches.h"
#include "session/records/registry.h"
#include "session/records/status_record.h"
#include "tui/remote/remote_client.h"

/* Records are replaced by renaming. A supervisor that is killed still closes its lock. */
enum {
	LIST_EVENTS = IN_CREATE | IN_DELETE | IN_MOVE | IN_ONLYDIR,
	SESSION_EVENTS = IN_MOVED_TO | IN_CLOSE_WRITE | IN_ONLYDIR,
};
/* The kernel reports that closing before it releases the lock, so that is looked at twice. */
enum { POLL_MS = 1000, GATHER_MS = 50, RECHECK_MS = 1000 };

/* Each takes a descriptor. Other sessions' requests are listed as these are answered. */
enum { REMOTE_CLIENTS_MAX = 256 };

struct member {
	LIST_ENTRY(member) link;
	struct roster *roster;
	char *name;
	struct remote *remote; /* Lent. NULL for a session on this machine. */
	int watch;
	bool stale, unlocking, lost;
	int64_t run; /* Tells its connection from earlier ones, whose ids meant other requests. */
	json_t *record;   /* NULL while it has none. */
	json_t *requests; /* As the client has heard them. */
	struct client *client;
};

struct roster {
	struct event_base *loop;
	void (*changed)(void *arg);
	void *arg;
	char *path;
	struct watches watches;
	struct event *readable, *refresh, *recheck;
	LIST_HEAD(, member) members;
	bool relist;
	bool polling; /* inotify has run out. */
	int64_t runs;
	struct err fault;
};

static void on_event(void *arg, const char *topic, json_t *pending)
{
	struct member *m = arg;

	if (strcmp(topic, "pending") != 0)
		return;
	item_keep(&m->requests, pending);
	for (int i = 0; i < count_of(pending); i++) {
		js_set_text(item_at(pending, i), "name", m->name);
		js_set_int(item_at(pending, i), "run", m->run);
	}
	m->roster->changed(m->roster->arg);
}

static void on_lost(void *arg)
{
	struct member *m = arg;

	m->lost = true;
	js_drop(&m->requests);
	m->roster->changed(m->roster->arg);
}

static bool has_requests(const struct member *m)
{
	return number_of(m->record, "requests") > 0;
}

static bool has_room(const struct roster *r)
{
	const struct member *m;
	int count = 0;

	LIST_FOREACH (m, &r->members, link)
		count += m->remote && m->client;
	return count < REMOTE_CLIENTS_MAX;
}

static void connect_to(struct member *m)
{
	if (m->client || !has_requests(m) || (m->remote && !has_room(m->roster)))
		return;
	m->client = m->remote ? remote_client_open(m->remote, strrchr(m->name, ':') + 1, false)
			      : client_connect(m->record, m->roster->loop);
	if (!m->client)
		return;
	m->run = ++m->roster->runs;
	m->lost = false;
	client_listen(m->client, on_event, on_lost, m);
	client_send(m->client, "watch", json_pack("{s[s]}", "topics", "pending"), NULL, NULL);
}

static void load(struct member *m)
{
	struct roster *r = m->roster;
	AUTO_FREE char *path = xasprintf("%s/%s", r->path, m->name);

	/* First, so that no change falls between. */
	if (m->watch <= 0 && (m->watch = watches_add_path(&r->watches, path, SESSION_EVENTS)) > 0)
		watches_set_owner(&r->watches, m->watch, m);
	else if (m->watch <= 0 && errno != ENOENT && errno != ENOTDIR)
		r->polling = true;
	m->stale = false;
	json_decref(m->record);
	if ((m->record = registry_read(m->name, &(struct err){ 0 })))
		status_record_add(m->record);
	connect_to(m);
}

static struct member *find(const struct roster *r, const char *name)
{
	struct member *m;

	LIST_FOREACH (m, &r->members, link)
		if (strcmp(m->name, name) == 0)
			break;
	return m;
}

static struct member *find_or_add(struct roster *r, const char *name)
{
	struct member *m = find(r, name);

	if (!m) {
		m = xcalloc(1, sizeof *m);
		m->roster = r;
		m->name = xstrdup(name);
		LIST_INSERT_HEAD(&r->members, m, link);
	}
	return m;
}

static void notice(struct roster *r, const char *name)
{
	find_or_add(r, name)->stale = true;
}

void roster_set_remote(struct roster *r, struct remote *remote, json_t *records)
{
	struct member *m;
	const char *name;
	json_t *record;

	LIST_FOREACH (m, &r->members, link)
		if (m->remote == remote)
			js_drop(&m->record);
	json_object_foreach (records, name, record) {
		m = find_or_add(r, name);
		m->remote = remote;
		item_keep(&m->record, record);
		connect_to(m);
	}
	r->changed(r->arg);
}

static void on_refresh(UNUSED int fd, UNUSED short what, void *arg)
{
	struct roster *r = arg;
	AUTO_STRV struct strv names = { 0 };
	struct member *m;

	if (r->relist)
		dir_list_path(r->path, &names);
	for (size_t i = 0; i < names.count; i++)
		notice(r, names.items[i]);
	LIST_FOREACH (m, &r->members, link)
		if (!m->remote && (m->stale || r->relist))
			load(m);
	r->relist = r->polling;
	if (r->polling)
		timer_start(r->refresh, POLL_MS);
	r->changed(r->arg);
}

static void on_recheck(int fd, short what, void *arg)
{
	struct member *m;

	LIST_FOREACH (m, &((struct roster *)arg)->members, link) {
		m->stale |= m->unlocking;
		m->unlocking = false;
	}
	on_refresh(fd, what, arg);
}

static void on_watched(void *arg, const struct watch_event *event)
{
	struct roster *r = arg;
	struct member *m = event->owner;

	if (!event->owner) {
		r->relist = true;
	} else if (event->owner == r) {
		if (event->name)
			notice(r, event->name);
	} else {
		m->stale = true;
		if (event->mask & IN_IGNORED)
			m->watch = 0;
		if (event->name && strcmp(event->name, REGISTRY_LOCK) == 0) {
			m->unlocking = true;
			timer_start(r->recheck, RECHECK_MS);
		}
	}
}

static void on_readable(UNUSED int fd, UNUSED short what, void *arg)
{
	struct roster *r = arg;

	watches_drain(&r->watches, on_watched, r);
	if (!evtimer_pending(r->refresh, NULL))
		timer_start(r->refresh, GATHER_MS);
}

struct roster *roster_open(struct event_base *loop, void (*changed)(void *arg), void *arg)
{
	struct roster *r = xcalloc(1, sizeof *r);

	*r = (struct roster){ .loop = loop, .changed = changed, .arg = arg, .relist = true };
	r->path = paths_make(PATHS_STATE, "sessions", &r->fault);
	watches_open(&r->watches);
	r->refresh = evtimer_new(loop, on_refresh, r);
	r->recheck = evtimer_new(loop, on_recheck, r);
	r->readable = event_new(loop, r->watches.fd, EV_READ | EV_PERSIST, on_readable, r);

	if (!r->path)
		return r;
	int watch = watches_add_path(&r->watches, r->path, LIST_EVENTS);

	if (watch > 0) {
		watches_set_owner(&r->watches, watch, r);
		event_add(r->readable, NULL);
	} else {
		r->polling = true;
	}
	on_refresh(-1, 0, r);
	return r;
}

static void member_free(struct member *m)
{
	LIST_REMOVE(m, link);
	client_close(m->client);
	json_decref(m->record);
	json_decref(m->requests);
	free(m->name);
	free(m);
}

void roster_prune(struct roster *r)
{
	for (struct member *m = LIST_FIRST(&r->members), *next; m; m = next) {
		next = LIST_NEXT(m, link);
		if (m->client && (m->lost || !has_requests(m))) {
			client_close(mem_take(&m->client));
			js_drop(&m->requests);
			/* Another machine could refuse without end. Its next list is soon enough.
			 */
			if (!m->remote)
				connect_to(m);
		}
		if (!m->record && !m->stale && m->watch <= 0)
			member_free(m);
	}
}

void roster_close(struct roster *r)
{
	if (!r)
		return;
	for (struct member *m = LIST_FIRST(&r->members), *next; m; m = next) {
		next = LIST_NEXT(m, link);
		member_free(m);
	}
	event_free(r->readable);
	event_free(r->refresh);
	event_free(r->recheck);
	watches_close(&r->watches);
	free(r->path);
	free(r);
}

static int compare(const json_t *a, const json_t *b, const char *key)
{
	return strverscmp(js_str(a, key, ""), js_str(b, key, ""));
}

static bool is_over(const json_t *record)
{
	return js_is(record, "activity", "done");
}

static int by_place(const void *first, const void *second)
{
	const json_t *a = *(json_t *const *)first, *b = *(json_t *const *)second;
	int order = is_over(a) - is_over(b);

	if (!order && is_over(a))
		order = strcmp(js_str(b, "since", ""), js_str(a, "since", ""));
	return order ? order : compare(a, b, "name");
}

static int by_session(const void *first, const void *second)
{
	const json_t *a = *(json_t *const *)first, *b = *(json_t *const *)second;
	int order = compare(a, b, "name");

	return order ? order : number_of(a, "id") < number_of(b, "id") ? -1 : 1;
}

static json_t *sorted(const json_t *list, int (*order)(const void *, const void *))
{
	size_t count = json_array_size(list);
	AUTO_FREE json_t **items = xcalloc(count + 1, sizeof(json_t *));
	json_t *out = json_array();

	for (size_t i = 0; i < count; i++)
		items[i] = json_array_get(list, i);
	qsort(items, count, sizeof(json_t *), order);
	for (size_t i = 0; i < count; i++)
		json_array_append(out, items[i]);
	return out;
}

json_t *roster_sessions(const struct roster *r)
{
	AUTO_JSON json_t *list = json_array();
	const struct member *m;

	LIST_FOREACH (m, &r->members, link)
		json_array_append(list, m->record);
	return sorted(list, by_place);
}

json_t *roster_requests(const struct roster *r)
{
	AUTO_JSON json_t *list = json_array();
	const struct member *m;

	LIST_FOREACH (m, &r->members, link)
		json_array_extend(list, m->requests);
	return sorted(list, by_session);
}

struct client *roster_asker(const struct roster *r, const json_t *request)
{
	const struct member *m = find(r, js_str(request, "name", ""));

	return m && m->run == number_of(request, "run") &&
			       item_by_id(m->requests, number_of(request, "id"))
		       ? m->client
		       : NULL;
}

const char *roster_fault(const struct roster *r)
{
	return *r->fault.text ? r->fault.text : NULL;
}

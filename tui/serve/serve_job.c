/* Passing lines between a stream and what serves it, no faster than the link takes them. */
#include <stdio.h>

#include "base/fd.h"
#include "base/mem.h"
#include "tui/remote/wire.h"
#include "tui/serve/private.h"

enum { BACKLOG_MAX = 256 << 10 };

void serve_job_free(struct job *j)
{
	if (j->begun && j->kind->close)
		j->kind->close(j);
	LIST_REMOVE(j, entry);
	jsonl_free(j->up);
	jsonl_free(j->down);
	free(j->own);
	free(j);
}

void serve_job_finish(struct job *j)
{
	j->finishing = true;
	if (!jsonl_backlog(j->up))
		serve_job_free(j);
}

void serve_job_event(struct job *j, const char *name, json_t *data)
{
	jsonl_send(j->up, json_pack("{ss so}", "event", name, "data", data));
}

static void begin(struct job *j, const json_t *wanted)
{
	struct err e = { .text = "the versions differ" };

	j->begun = js_is(wanted, "version", WIRE_VERSION);
	if (j->begun && j->kind->begin(j, wanted, &e) == 0)
		return;
	serve_job_event(j, "refused",
			json_pack("{so ss}", "text", js_text(e.text), "version", WIRE_VERSION));
	serve_job_finish(j);
}

static void on_above(void *arg, struct jsonl_message *m)
{
	struct job *j = arg;

	if (j->finishing)
		return;
	if (!j->begun)
		begin(j, m->body);
	else if (!(j->kind->from_above && j->kind->from_above(j, m->body)) && j->down)
		jsonl_send(j->down, json_incref(m->body));
}

static void on_above_closed(void *j)
{
	serve_job_free(j);
}

static void on_drained(void *arg)
{
	struct job *j = arg;

	if (j->down)
		jsonl_pause(j->down, false);
	if (j->finishing)
		serve_job_free(j);
	else if (j->kind->drained)
		j->kind->drained(j);
}

struct job *serve_job_new(struct server *s, const struct job_kind *kind, int sock)
{
	static const struct jsonl_handlers handlers = { on_above, on_above_closed, on_drained };
	struct job *j = xcalloc(1, sizeof *j);

	*j = (struct job){ .server = s, .kind = kind, .own = xcalloc(1, kind->own_size) };
	j->up = jsonl_new(s->loop, sock, &handlers, j);
	LIST_INSERT_HEAD(&s->jobs, j, entry);
	return j;
}

static void on_below(void *arg, struct jsonl_message *m)
{
	struct job *j = arg;

	j->kind->from_below(j, m);
	jsonl_send(j->up, json_incref(m->body));
	/* A supervisor then sends only the latest value of each topic. */
	if (jsonl_backlog(j->up) > BACKLOG_MAX)
		jsonl_pause(j->down, true);
}

static void on_below_closed(void *arg)
{
	struct job *j = arg;

	jsonl_free(mem_take(&j->down));
	j->kind->below_closed(j);
}

void serve_job_attach(struct job *j, int sock)
{
	static const struct jsonl_handlers handlers = { on_below, on_below_closed, NULL };

	j->down = jsonl_new(j->server->loop, sock, &handlers, j);
}

json_t *serve_job_export(struct server *s, int fd)
{
	char label[32];

	if (fd < 0)
		return json_null();
	snprintf(label, sizeof label, "%lld", (long long)++s->streams);
	link_open(s->link, label, fd);
	return json_integer(s->streams);
}

bool serve_job_enter(const struct server *s, const json_t *wanted)
{
	AUTO_FREE char *dir = js_bytes(json_object_get(wanted, "dir"));

	return chdir(s->home) == 0 && dir && (!*dir || chdir(dir) == 0);
}

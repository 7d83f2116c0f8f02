/* Connections to and from the sandbox's loopback. */
#include <string.h>

#include "backends/sandbox/private.h"
#include "base/fd.h"
#include "base/mem.h"

/* A socket on which the guest init listens for the host. */
struct guest_forward {
	TAILQ_ENTRY(guest_forward) entry;
	uint32_t id;
	uint16_t port;              /* 0 for a Unix socket. */
	char *path;                 /* Of such a socket, or NULL. */
	sandbox_accepted *accepted; /* NULL for one of a saved guest's, until it is asked for. */
	void *arg;
};

static void finish_dial(const struct request *r, void *reply, const struct err *why)
{
	struct guest_dialled *got = reply;
	struct err e;

	if (got && got->sock.fd < 0) {
		err_set(&e, got->error ? got->error : EMFILE, "connect to port %u in the sandbox",
			r->port);
		why = &e;
	}
	if (r->done.dial)
		r->done.dial(r->arg, got ? fd_take(&got->sock.fd) : -1, why);
}

void sandbox_dial(struct sandbox *box, unsigned short port, sandbox_dial_done *done, void *arg)
{
	struct request r = { .reply = guest_dialled_layout,
			     .timeout_ms = GUEST_CHANNEL_PATIENCE_MS,
			     .finish = finish_dial,
			     .done.dial = done,
			     .arg = arg,
			     .port = port };

	request_call(box, &r, MESSAGE(guest_dial, port));
}

static uint32_t add(struct sandbox *box, uint16_t port, sandbox_accepted *accepted, void *arg)
{
	struct guest_forward *f = xcalloc(1, sizeof *f);

	*f = (struct guest_forward){
		.id = ++box->last_id, .port = port, .accepted = accepted, .arg = arg
	};
	TAILQ_INSERT_TAIL(&box->forwards, f, entry);
	return f->id;
}

/* By its id, or if that is 0, by its port. */
static struct guest_forward *find(const struct sandbox *box, uint32_t id, uint16_t port)
{
	struct guest_forward *f;

	TAILQ_FOREACH (f, &box->forwards, entry)
		if (id ? f->id == id : port && f->port == port)
			break;
	return f;
}

static void drop(struct sandbox *box, struct guest_forward *f)
{
	if (!f)
		return;
	request_send(box, MESSAGE(guest_unlisten, f->id));
	TAILQ_REMOVE(&box->forwards, f, entry);
	free(f->path);
	free(f);
}

static int refusal(int error, uint16_t port, const char *path, struct err *e)
{
	return *path ? err_set(e, error, "listen at %s in the sandbox", path)
		     : err_set(e, error, "listen on port %u in the sandbox", port);
}

static void finish_listen(const struct request *r, void *reply, const struct err *why)
{
	const struct guest_outcome *got = reply;
	struct err e;

	if (got && got->error) {
		refusal(got->error, r->port, "", &e);
		why = &e;
	}
	if (why)
		drop(r->box, find(r->box, r->id, 0));
	if (r->done.listen)
		r->done.listen(r->arg, why);
}

void sandbox_listen_async(struct sandbox *box, unsigned short port, sandbox_accepted *accepted,
			  sandbox_done *done, void *arg)
{
	struct request r = { .reply = guest_outcome_layout,
			     .timeout_ms = GUEST_CHANNEL_PATIENCE_MS,
			     .finish = finish_listen,
			     .done.listen = done,
			     .arg = arg,
			     .id = add(box, port, accepted, arg),
			     .port = port };

	request_call(box, &r, MESSAGE(guest_listen, r.id, port, ""));
}

static struct guest_forward *find_unclaimed(const struct sandbox *box, uint16_t port,
					    const char *path)
{
	struct guest_forward *f;

	TAILQ_FOREACH (f, &box->forwards, entry)
		if (!f->accepted && f->port == port && strcmp(f->path, path) == 0)
			break;
	return f;
}

static int listen_and_wait(struct sandbox *box, uint16_t port, const char *path,
			   sandbox_accepted *accepted, void *arg, struct err *e)
{
	struct guest_forward *f = find_unclaimed(box, port, path);

	if (f) {
		f->accepted = accepted;
		f->arg = arg;
		return 0;
	}
	struct guest_listen order = { add(box, port, accepted, arg), port, path };
	struct request later = { .reply = guest_outcome_layout,
				 .timeout_ms = GUEST_CHANNEL_PATIENCE_MS,
				 .finish = finish_listen,
				 .id = order.id };

	find(box, order.id, 0)->path = xstrdup(path);
	/* A saved guest does not run yet. */
	if (box->freezes) {
		request_call(box, &later, MESSAGE_AT(guest_listen, &order));
		return 0;
	}
	AUTO_MESSAGE struct guest_outcome *got =
		guest_channel_await(box, MESSAGE_AT(guest_listen, &order), guest_outcome_layout,
				    GUEST_CHANNEL_PATIENCE_MS, e);

	if (got && !got->error)
		return 0;
	drop(box, find(box, order.id, 0));
	return got ? refusal(got->error, port, path, e) : -1;
}

int sandbox_listen(struct sandbox *box, unsigned short port, sandbox_accepted *accepted, void *arg,
		   struct err *e)
{
	return listen_and_wait(box, port, "", accepted, arg, e);
}

int sandbox_listen_path(struct sandbox *box, const char *path, sandbox_accepted *accepted,
			void *arg, struct err *e)
{
	return listen_and_wait(box, 0, path, accepted, arg, e);
}

json_t *forwards_describe(const struct sandbox *box)
{
	const struct guest_forward *f;
	json_t *all = json_array();

	TAILQ_FOREACH (f, &box->forwards, entry)
		json_array_append_new(all, json_pack("{sI si ss}", "id", (json_int_t)f->id, "port",
						     f->port, "path", f->path ? f->path : ""));
	return all;
}

void forwards_revive(struct sandbox *box, const json_t *described)
{
	const json_t *one;
	size_t i;

	json_array_foreach (described, i, one) {
		struct guest_forward *f = xcalloc(1, sizeof *f);

		f->id = (uint32_t)js_int(one, "id", 0);
		f->port = (uint16_t)js_int(one, "port", 0);
		f->path = xstrdup(js_str(one, "path", ""));
		TAILQ_INSERT_TAIL(&box->forwards, f, entry);
	}
}

void forwards_drop_unclaimed(struct sandbox *box)
{
	for (struct guest_forward *f = TAILQ_FIRST(&box->forwards), *next; f; f = next) {
		next = TAILQ_NEXT(f, entry);
		if (!f->accepted)
			drop(box, f);
	}
}

void sandbox_unlisten(struct sandbox *box, unsigned short port)
{
	drop(box, find(box, 0, port));
}

void forwards_accepted(void *arg, struct message *m)
{
	const struct sandbox *box = arg;
	struct guest_accepted *got = m->body;
	const struct guest_forward *f = find(box, got->id, 0);

	if (f && got->sock.fd >= 0 && !box->ending)
		f->accepted(f->arg, fd_take(&got->sock.fd));
}

bool forwards_has(const struct sandbox *box, uint16_t port)
{
	return find(box, 0, port) != NULL;
}

void forwards_free_all(struct sandbox *box)
{
	for (struct guest_forward *f = TAILQ_FIRST(&box->forwards), *next; f; f = next) {
		next = TAILQ_NEXT(f, entry);
		free(f->path);
		free(f);
	}
}

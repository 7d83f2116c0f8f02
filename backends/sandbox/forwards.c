/* Connections to and from the sandbox's loopback. */
#include "backends/sandbox/private.h"
#include "base/fd.h"
#include "base/mem.h"

/* A socket on which the guest init listens for the host. */
struct guest_forward {
	TAILQ_ENTRY(guest_forward) entry;
	uint32_t id;
	uint16_t port; /* 0 for a Unix socket. */
	sandbox_accepted *accepted;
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

static int listen_and_wait(struct sandbox *box, const struct guest_listen *order, struct err *e)
{
	AUTO_MESSAGE struct guest_outcome *got =
		guest_channel_await(box, MESSAGE_AT(guest_listen, order), guest_outcome_layout,
				    GUEST_CHANNEL_PATIENCE_MS, e);

	if (got && !got->error)
		return 0;
	drop(box, find(box, order->id, 0));
	return got ? refusal(got->error, order->port, order->path, e) : -1;
}

int sandbox_listen(struct sandbox *box, unsigned short port, sandbox_accepted *accepted, void *arg,
		   struct err *e)
{
	return listen_and_wait(
		box, &(struct guest_listen){ add(box, port, accepted, arg), port, "" }, e);
}

int sandbox_listen_path(struct sandbox *box, const char *path, sandbox_accepted *accepted,
			void *arg, struct err *e)
{
	return listen_and_wait(box, &(struct guest_listen){ add(box, 0, accepted, arg), 0, path },
			       e);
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
		free(f);
	}
}

/* Questions about what runs in the sandbox. Their answers are of no use late, so none is held. */
#include <errno.h>
#include <string.h>

#include "backends/net/socket_address.h"
#include "backends/sandbox/private.h"
#include "backends/sandbox/watch.h"
#include "base/mem.h"

enum { PATIENCE_MS = 3000 };

/* Skipped if it is not `needed`, and while the sandbox is frozen. */
static void ask(struct sandbox *box, struct request *r, bool needed, struct message m)
{
	r->timeout_ms = PATIENCE_MS;
	if (needed && !box->freezes)
		request_call(box, r, m);
	else
		request_skip(box, r);
}

static void finish_who(const struct request *r, void *reply, UNUSED const struct err *why)
{
	const struct guest_processes *got = reply;

	if (r->done.who)
		r->done.who(r->arg, got && got->count ? &got->items->program : &r->known);
}

void sandbox_who(struct sandbox *box, int protocol, const struct sockaddr *from,
		 const struct sockaddr *to, sandbox_who_done *done, void *arg)
{
	struct request r = {
		.reply = guest_processes_layout, .finish = finish_who, .done.who = done, .arg = arg
	};
	struct endpoint source = { 0 }, destination = { 0 };
	bool needed = endpoint_of(from, &source) &&
		      !watch_recall(box->watch, protocol, source.port, &r.known);
	struct guest_who who = { .tcp = protocol == IPPROTO_TCP, .port = source.port };

	endpoint_of(to, &destination);
	who.to_port = destination.port;
	memcpy(who.to, &destination.address, sizeof who.to);
	ask(box, &r, needed, MESSAGE_AT(guest_who, &who));
}

static void finish_ports(const struct request *r, void *reply, UNUSED const struct err *why)
{
	const struct guest_ports *got = reply;
	struct buf *known = &r->box->ports;

	if (got)
		buf_free(known);
	for (uint16_t port = 1; got && port; port++)
		if (got->bits[port / 8] >> port % 8 & 1 && !forwards_has(r->box, port))
			buf_add(known, &port, sizeof port);
	if (r->done.ports)
		r->done.ports(r->arg, (uint16_t *)(void *)known->data,
			      known->len / sizeof(uint16_t));
}

void sandbox_ports(struct sandbox *box, sandbox_ports_done *done, void *arg)
{
	struct request r = {
		.reply = guest_ports_layout, .finish = finish_ports, .done.ports = done, .arg = arg
	};

	ask(box, &r, box->row->contains, MESSAGE(guest_list_ports, 0));
}

static void finish_files(const struct request *r, void *reply, const struct err *why)
{
	static const struct err frozen = { EBUSY,
					   "the sandbox is frozen for a checkpoint; try again" };
	const struct guest_files *got = reply;
	size_t count = got ? got->count : 0;
	AUTO_FREE struct sandbox_file *files = xcalloc(count + 1, sizeof *files);

	for (size_t i = 0; i < count; i++)
		files[i] = (struct sandbox_file){ got->items[i].pid, got->items[i].program,
						  got->items[i].path };
	if (!got && !why && !r->box->watched)
		why = &frozen;
	if (r->done.files)
		r->done.files(r->arg, files, count, why);
}

void sandbox_open_files(struct sandbox *box, const char *dir, sandbox_files_done *done, void *arg)
{
	struct request r = {
		.reply = guest_files_layout, .finish = finish_files, .done.files = done, .arg = arg
	};

	ask(box, &r, !box->watched, MESSAGE(guest_list_files, dir));
}

static void finish_activity(const struct request *r, void *reply, UNUSED const struct err *why)
{
	const struct guest_processes *got = reply;
	AUTO_JSON json_t *activity = json_object(), *list = json_array();

	for (size_t i = 0; got && i < got->count; i++) {
		const struct guest_process *p = &got->items[i];

		json_array_append_new(list, json_pack("{si si sI so}", "pid", p->program.pid,
						      "parent", p->parent, "memory",
						      (json_int_t)p->memory_kb * 1024, "command",
						      js_text(p->program.command)));
	}
	if (got)
		json_object_set(activity, "processes", list);
	watch_describe(r->box->watch, activity);
	if (r->done.activity)
		r->done.activity(r->arg, activity);
}

void sandbox_activity(struct sandbox *box, sandbox_activity_done *done, void *arg)
{
	struct request r = { .reply = guest_processes_layout,
			     .finish = finish_activity,
			     .done.activity = done,
			     .arg = arg };

	ask(box, &r, true, MESSAGE(guest_list_processes, 0));
}

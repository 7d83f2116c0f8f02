#include "backends/sandbox/blocking.h"

#include <errno.h>

#include "backends/sandbox/private.h"

struct result {
	bool came;
	int value;
	void *out;
	struct err *e;
};

static int wait_for(struct sandbox *box, const struct result *result)
{
	struct request *r;

	TAILQ_FOREACH (r, &box->requests, entry)
		if (r->arg == result)
			break;
	if (r && r->skipped)
		request_finish(r, NULL, NULL);
	while (!result->came)
		channel_pump(box->guest_channel->channel, -1);
	return result->value;
}

static void on_dial(void *arg, int value, const struct err *why)
{
	struct result *r = arg;

	r->came = true;
	r->value = value;
	if (why)
		*r->e = *why;
}

int sandbox_dial_blocking(struct sandbox *box, unsigned short port, struct err *e)
{
	struct result r = { .e = e };

	if (box->freezes)
		return err_set(e, EBUSY, "connect during a checkpoint");
	sandbox_dial(box, port, on_dial, &r);
	return wait_for(box, &r);
}

static void on_who(void *r, const struct sandbox_program *by)
{
	*(struct sandbox_program *)((struct result *)r)->out = *by;
	on_dial(r, by->pid, NULL);
}

bool sandbox_who_blocking(struct sandbox *box, int protocol, const struct sockaddr *from,
			  const struct sockaddr *to, struct sandbox_program *out)
{
	struct result r = { .out = out };

	sandbox_who(box, protocol, from, to, on_who, &r);
	return wait_for(box, &r);
}

static void on_ports(void *r, const uint16_t *ports, size_t count)
{
	for (size_t i = 0; i < count; i++)
		json_array_append_new(((struct result *)r)->out, json_integer(ports[i]));
	on_dial(r, 0, NULL);
}

void sandbox_ports_blocking(struct sandbox *box, json_t *out)
{
	struct result r = { .out = out };

	sandbox_ports(box, on_ports, &r);
	wait_for(box, &r);
}

static void on_files(void *r, const struct sandbox_file *files, size_t count, const struct err *why)
{
	for (size_t i = 0; i < count; i++)
		json_array_append_new(((struct result *)r)->out,
				      json_pack("{so so si sb}", "path", js_text(files[i].path),
						"program", js_text(files[i].program), "pid",
						files[i].pid, "inside", true));
	on_dial(r, why ? -1 : 0, why);
}

int sandbox_open_files_blocking(struct sandbox *box, const char *dir, json_t *out, struct err *e)
{
	struct result r = { .out = out, .e = e };

	sandbox_open_files(box, dir, on_files, &r);
	return wait_for(box, &r);
}

static void on_activity(void *r, json_t *activity)
{
	((struct result *)r)->out = json_incref(activity);
	on_dial(r, 0, NULL);
}

json_t *sandbox_activity_blocking(struct sandbox *box)
{
	struct result r = { 0 };

	sandbox_activity(box, on_activity, &r);
	wait_for(box, &r);
	return r.out;
}

void sandbox_pids(struct sandbox *box, json_t *out)
{
	AUTO_PIDS struct pids all = { 0 };

	sandbox_processes(box, &all);
	for (size_t i = 0; i < all.count; i++)
		json_array_append_new(out, json_integer(all.items[i]));
}

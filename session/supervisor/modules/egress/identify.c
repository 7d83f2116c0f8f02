#include "session/supervisor/modules/egress/identify.h"

#include "base/mem.h"

enum { WAITING_MAX = 8192 };

struct unidentified {
	LIST_ENTRY(unidentified) link;
	struct egress *g;
	struct message m;
	int64_t connection;
	identified_fn *then;
};

static const struct sandbox_program unknown;

static void on_who(void *arg, const struct sandbox_program *by)
{
	struct unidentified *u = arg;

	LIST_REMOVE(u, link);
	u->g->unidentified_count--;
	u->then(u->g, &u->m, by);
	message_free(u->m.body);
	free(u);
}

void identify(struct egress *g, struct message *m, int64_t connection, int protocol,
	      const struct gate_origin *origin, identified_fn *then)
{
	union address from, to;
	bool aimed = address_parse(origin->to.host, origin->to.port, &to);

	if (!g->s->box || g->unidentified_count == WAITING_MAX ||
	    !address_parse(origin->from.host, origin->from.port, &from)) {
		then(g, m, &unknown);
		return;
	}
	struct unidentified *u = xcalloc(1, sizeof *u);

	*u = (struct unidentified){ .g = g, .m = *m, .connection = connection, .then = then };
	m->body = NULL;
	LIST_INSERT_HEAD(&g->unidentified, u, link);
	g->unidentified_count++;
	sandbox_who(g->s->box, protocol, &from.any, aimed ? &to.any : NULL, on_who, u);
}

void identify_give_up(struct egress *g, int64_t connection)
{
	for (struct unidentified *u = LIST_FIRST(&g->unidentified), *next; u; u = next) {
		next = LIST_NEXT(u, link);
		if (connection && u->connection != connection)
			continue;
		sandbox_forget(g->s->box, u);
		on_who(u, &unknown);
	}
}

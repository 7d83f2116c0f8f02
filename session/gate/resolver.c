#include "session/gate/resolver.h"

#include <event2/dns.h>
#include <stdio.h>
#include <string.h>

#include "base/mem.h"
#include "session/gate/stream_socket.h"

static const char *const files[] = { "/etc/resolv.conf", "/etc/hosts" };

/* One reading of the files. It lasts while a job uses it, though a VPN may have replaced them. */
struct resolver_view {
	struct evdns_base *dns;
	struct event *reaper;
	size_t users;
};

static void reap(UNUSED evutil_socket_t fd, UNUSED short what, void *arg)
{
	struct resolver_view *view = arg;

	evdns_base_free(view->dns, 0);
	event_free(view->reaper);
	free(view);
}

/* Not at once: libevent still uses the base after it has called back. */
static void release(struct resolver_view *view)
{
	if (view && --view->users == 0)
		wire_wake(view->reaper);
}

static struct resolver_view *new_view(struct event_base *loop)
{
	struct resolver_view *view = xcalloc(1, sizeof *view);

	view->users = 1;
	view->dns = evdns_base_new(loop, 0);
	view->reaper = evtimer_new(loop, reap, view);
	if (!view->dns || !view->reaper)
		abort();
	/* Some company resolvers do not repeat a name's letter case. */
	evdns_base_set_option(view->dns, "randomize-case", "0");
	evdns_base_resolv_conf_parse(view->dns, DNS_OPTIONS_ALL, files[0]);
	return view;
}

static void refresh(struct resolver *r)
{
	bool stale = !r->view;

	for (size_t i = 0; i < COUNT(files); i++) {
		struct stat st = { 0 };

		stat(files[i], &st);
		stale |= st.st_ctim.tv_sec != r->changed[i].tv_sec ||
			 st.st_ctim.tv_nsec != r->changed[i].tv_nsec;
		r->changed[i] = st.st_ctim;
	}
	if (stale) {
		release(r->view);
		r->view = new_view(r->loop);
	}
}

static void on_resolved(int result, struct evutil_addrinfo *list, void *arg)
{
	struct resolution *job = arg;

	for (const struct evutil_addrinfo *i = list; i && job->count < RESOLVED_MAX;
	     i = i->ai_next) {
		union address *a = &job->addresses[job->count];

		if (i->ai_addrlen > sizeof *a)
			continue;
		memcpy(a, i->ai_addr, i->ai_addrlen);
		address_unmap(a);
		job->count++;
	}
	if (list)
		evutil_freeaddrinfo(list);
	if (job->count == 0)
		job->error = evutil_gai_strerror(result ? result : EVUTIL_EAI_NONAME);
	job->done = true;
	release(job->view);
	if (job->owner)
		wire_wake(job->owner);
	else
		free(job);
}

struct resolution *resolver_start(struct resolver *r, const struct endpoint *name,
				  struct event *owner)
{
	const struct evutil_addrinfo hints = { .ai_socktype = SOCK_STREAM,
					       .ai_protocol = IPPROTO_TCP };
	struct resolution *job = xcalloc(1, sizeof *job);
	char port[12];

	job->owner = owner;
	if (address_parse(name->host, name->port, &job->addresses[0])) {
		job->count = 1;
		job->done = true;
		return job;
	}
	refresh(r);
	job->view = r->view;
	job->view->users++;
	snprintf(port, sizeof port, "%d", name->port);
	evdns_getaddrinfo(job->view->dns, name->host, port, &hints, on_resolved, job);
	return job;
}

void resolution_free(struct resolution *job)
{
	if (job && !job->done)
		job->owner = NULL;
	else
		free(job);
}

#include "session/gate/resolver.h"

#include <event2/dns.h>
#include <stdio.h>
#include <string.h>

#include "base/mem.h"
#include "session/sockets/bufsock.h"

static const char *const files[] = { "/etc/resolv.conf", "/etc/hosts" };

/* One reading of the files. It lasts while a job uses it, though a VPN may have replaced them. */
struct resolver_config {
	struct evdns_base *dns;
	struct event *reaper;
	size_t users;
};

static void reap(UNUSED evutil_socket_t fd, UNUSED short what, void *arg)
{
	struct resolver_config *config = arg;

	evdns_base_free(config->dns, 0);
	event_free(config->reaper);
	free(config);
}

/* Not at once: libevent still uses the base after it has called back. */
static void release(struct resolver_config *config)
{
	if (config && --config->users == 0)
		bufsock_wake(config->reaper);
}

static struct resolver_config *new_config(struct event_base *loop)
{
	struct resolver_config *config = xcalloc(1, sizeof *config);

	config->users = 1;
	config->dns = evdns_base_new(loop, 0);
	config->reaper = evtimer_new(loop, reap, config);
	if (!config->dns)
		abort();
	/* Some company resolvers do not repeat a name's letter case. */
	evdns_base_set_option(config->dns, "randomize-case", "0");
	evdns_base_resolv_conf_parse(config->dns, DNS_OPTIONS_ALL, files[0]);
	return config;
}

static void refresh(struct resolver *r)
{
	bool stale = !r->config;

	for (size_t i = 0; i < COUNT(files); i++)
		stale |= file_stamp_update(&r->seen[i], files[i]);
	if (stale) {
		release(r->config);
		r->config = new_config(r->loop);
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
	release(job->config);
	if (job->owner)
		bufsock_wake(job->owner);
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
	job->config = r->config;
	job->config->users++;
	snprintf(port, sizeof port, "%d", name->port);
	evdns_getaddrinfo(job->config->dns, name->host, port, &hints, on_resolved, job);
	return job;
}

void resolution_free(struct resolution *job)
{
	if (job && !job->done)
		job->owner = NULL;
	else
		free(job);
}

bool resolver_server(struct resolver *r, union address *out)
{
	refresh(r);
	int count = evdns_base_count_nameservers(r->config->dns);

	memset(out, 0, sizeof *out);
	return count > 0 &&
	       evdns_base_get_nameserver_addr(r->config->dns, (int)(r->failures % (unsigned)count),
					      &out->any, sizeof *out) > 0;
}

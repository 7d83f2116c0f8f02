#include "session/gate/records.h"

#include <arpa/nameser.h>
#include <sodium.h>
#include <string.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/timer.h"

enum { JOBS_MAX = 64, ANSWER_MS = 4000 };

struct record_job {
	LIST_ENTRY(record_job) link;
	struct server *server;
	struct asker asker;
	struct dns_reply local;
	struct question question;
	struct event *turn, *readable;
	int fd; /* To the name server, once the supervisor has allowed it. */
	uint16_t id;
};

static void deliver(const struct asker *to, const void *bytes, size_t size)
{
	if (!to->stream) {
		sendto(to->fd, bytes, size, MSG_DONTWAIT, &to->address.any, to->address_size);
		return;
	}
	evbuffer_add(to->stream->out, &(uint16_t){ htons((uint16_t)size) }, 2);
	evbuffer_add(to->stream->out, bytes, size);
	bufsock_wake(to->stream->owner);
}

static void release(struct record_job *job)
{
	server_forget(job->server, &job->question);
	if (job->readable)
		event_free(job->readable);
	event_free(job->turn);
	fd_drop(&job->fd);
	job->server->record_job_count--;
	LIST_REMOVE(job, link);
	free(job);
}

static void finish(struct record_job *job, const void *bytes, size_t size)
{
	deliver(&job->asker, bytes, size);
	release(job);
}

/* The client asks again, and the next name server is tried then. */
static void fail(struct record_job *job)
{
	job->server->resolver.failures++;
	dns_fail(&job->local);
	finish(job, job->local.bytes, job->local.size);
}

static void on_readable(evutil_socket_t fd, UNUSED short what, void *arg)
{
	struct record_job *job = arg;
	uint8_t bytes[DNS_UPSTREAM_MAX];
	ssize_t got = recv(fd, bytes, sizeof bytes, 0);
	size_t room = job->asker.stream ? sizeof bytes : DNS_REPLY_MAX;
	size_t size = got < 0 ? 0 : dns_relay(&job->local, job->id, bytes, (size_t)got, room);

	if (size)
		finish(job, bytes, size);
	else if (got >= 0 || errno != EAGAIN)
		fail(job);
}

static bool ask_name_server(struct record_job *job)
{
	AUTO_BUF struct buf query = { 0 };
	union address to;

	if (!resolver_server(&job->server->resolver, &to))
		return false;
	job->id = (uint16_t)randombytes_random();
	dns_query(&job->local, job->id, &query);
	job->fd = socket(to.any.sa_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (job->fd < 0 || connect(job->fd, &to.any, sizeof to) < 0 ||
	    send(job->fd, query.data, query.len, 0) < 0)
		return false;
	job->readable =
		event_new(job->server->loop, job->fd, EV_READ | EV_PERSIST, on_readable, job);
	event_add(job->readable, NULL);
	timer_start(job->turn, ANSWER_MS);
	return true;
}

/* First for the supervisor's answer, and then only if the name server gives none. */
static void on_turn(UNUSED evutil_socket_t fd, UNUSED short what, void *arg)
{
	struct record_job *job = arg;

	if (job->question.waiting)
		return;
	if (!job->question.answer->allow)
		finish(job, job->local.bytes, job->local.size);
	else if (job->fd >= 0 || !ask_name_server(job))
		fail(job);
}

void records_reply(struct server *s, const struct asker *to, const struct dns_reply *local)
{
	struct gate_records asked = { 0 };

	if (!*local->owner || s->record_job_count == JOBS_MAX || server_congested(s)) {
		deliver(to, local->bytes, local->size);
		return;
	}
	struct record_job *job = xcalloc(1, sizeof *job);

	*job = (struct record_job){ .server = s, .asker = *to, .local = *local, .fd = -1 };
	job->turn = evtimer_new(s->loop, on_turn, job);
	LIST_INSERT_HEAD(&s->record_jobs, job, link);
	s->record_job_count++;
	text_copy(asked.owner.host, HOST_SIZE, local->owner);
	server_ask(s, &job->question, 0, job->turn, MESSAGE_AT(gate_records, &asked));
}

bool records_owed(const struct server *s, const struct bufsock *stream)
{
	const struct record_job *job;

	LIST_FOREACH (job, &s->record_jobs, link)
		if (job->asker.stream == stream)
			break;
	return job;
}

void records_cancel(struct server *s, const struct bufsock *stream)
{
	for (struct record_job *job = LIST_FIRST(&s->record_jobs), *next; job; job = next) {
		next = LIST_NEXT(job, link);
		if (job->asker.stream == stream)
			release(job);
	}
}

/*
 * bellglass-host: runs in the sandbox, asks the supervisor for a host command, and stands in for
 * it. Linked under a program's name, it asks for that program, and if those arguments are not on
 * offer it runs the sandbox's own.
 */
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/strv.h"
#include "session/inside/hostexec/messages.h"

#define SELF "bellglass-host"

enum { FAILED = 125, NOT_FOUND = 127 };

/* The caller's streams may be files, and must stay blocking, so each gets a thread. */
struct copier {
	int from, to;
	struct client *client; /* For an output. */
};

struct client {
	const char *self, *name;
	char **argv;
	bool standing_in;
	struct copier copiers[3];
	_Atomic int writing; /* Outputs that have not ended. */
	int ended;           /* An eventfd, written as each does. */
	int status;          /* -1 until it is known. */
};

/* Fills in the token. */
static int dial(const char *self, struct host_request *request)
{
	AUTO_FREE char *path =
		xasprintf("%.*s/" HOST_ADDRESS_FILE, (int)(strrchr(self, '/') - self), self);
	FILE *file = fopen(path, "re");
	char line[128] = "", *token;

	if (!file)
		return -1;
	bool got = fgets(line, sizeof line, file) != NULL;
	fclose(file);

	struct sockaddr_in address = {
		.sin_family = AF_INET,
		.sin_port = htons((uint16_t)strtoul(line, &token, 10)),
		.sin_addr = { htonl(INADDR_LOOPBACK) },
	};
	AUTO_FD int sock = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (!got || *token != ' ' || connect(sock, (struct sockaddr *)&address, sizeof address) < 0)
		return -1;
	setsockopt(sock, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	snprintf(request->token, sizeof request->token, "%s", token + 1);
	return fd_take(&sock);
}

static void *copy(void *arg)
{
	const struct copier *c = arg;
	char chunk[32 << 10];

	for (ssize_t n; (n = TEMP_FAILURE_RETRY(read(c->from, chunk, sizeof chunk))) > 0;)
		if (fd_write_all(c->to, chunk, (size_t)n) < 0)
			break;
	if (!c->client) {
		shutdown(c->to, SHUT_WR);
		return NULL;
	}
	close(c->from);
	c->client->writing--;
	eventfd_write(c->client->ended, 1);
	return NULL;
}

/* Returns only if PATH has no other program of that name. */
static void run_own(const char *self, const char *name, char *const argv[])
{
	const char *path = getenv("PATH");
	AUTO_STRV struct strv dirs = { 0 };

	strv_split(&dirs, path ? path : "", ":");
	for (size_t i = 0; i < dirs.count; i++) {
		AUTO_FREE char *program = xasprintf("%s/%s", dirs.items[i], name);
		AUTO_FREE char *real = realpath(program, NULL);

		if (real && strcmp(real, self) != 0) {
			char **words = (char **)argv;

			words[0] = program;
			execv(program, words);
		}
	}
}

static void on_refused(void *arg, struct message *m)
{
	const struct host_refused *refusal = m->body;
	const struct client *c = arg;

	signal(SIGPIPE, SIG_DFL);
	if (refusal->unknown && c->standing_in)
		run_own(c->self, c->name, c->argv);
	fputs(refusal->text, stderr);
	_exit(refusal->status);
}

static void on_started(void *arg, struct message *m)
{
	struct host_started *streams = m->body;
	struct client *c = arg;
	pthread_t thread;

	c->copiers[0] = (struct copier){ STDIN_FILENO, fd_take(&streams->in.fd), NULL };
	c->copiers[1] = (struct copier){ fd_take(&streams->out.fd), STDOUT_FILENO, c };
	c->copiers[2] = (struct copier){ fd_take(&streams->errors.fd), STDERR_FILENO, c };
	for (size_t i = 0; i < COUNT(c->copiers); i++)
		if (c->copiers[i].to >= 0 &&
		    pthread_create(&thread, NULL, copy, &c->copiers[i]) != 0)
			_exit(FAILED);
}

static void on_ended(void *c, struct message *m)
{
	((struct client *)c)->status = ((struct host_ended *)m->body)->status;
}

static _Noreturn void on_closed(UNUSED void *c, UNUSED const struct err *why)
{
	fputs("bellglass: the host cannot be reached from this sandbox\n", stderr);
	_exit(FAILED);
}

/* Words that are too long are on no offer, and none at all get the list. */
static void add_words(const struct client *c, struct strv *words)
{
	size_t size = 0;

	if (c->standing_in)
		strv_add(words, c->name);
	strv_add_all(words, c->argv + 1);
	for (size_t i = 0; i < words->count; i++)
		size += strlen(words->items[i]) + 1;
	if (size > HOST_WORDS_SIZE)
		strv_free(words);
}

int main(UNUSED int argc, char *argv[])
{
	static const struct handler handlers[] = {
		{ host_refused_layout, on_refused },
		{ host_started_layout, on_started },
		{ host_ended_layout, on_ended },
		{ 0 },
	};
	static const struct channel_owner owner = { .handlers = handlers, .closed = on_closed };
	struct client c = { .self = realpath("/proc/self/exe", NULL),
			    .name = program_invocation_short_name,
			    .argv = argv,
			    .standing_in = strcmp(program_invocation_short_name, SELF) != 0,
			    .writing = 2,
			    .ended = eventfd(0, EFD_CLOEXEC),
			    .status = -1 };
	struct host_request request = { 0 };
	int sock = c.self ? dial(c.self, &request) : -1;

	if (sock < 0)
		on_closed(&c, NULL);
	struct channel *host = channel_over(sock, fcntl(sock, F_DUPFD_CLOEXEC, 3), &owner, &c);
	struct pollfd fds[] = { { channel_fd(host), POLLIN, 0 }, { c.ended, POLLIN, 0 } };

	signal(SIGPIPE, SIG_IGN);
	add_words(&c, &request.words);
	channel_send(host, MESSAGE_AT(host_request, &request));
	while (c.status < 0 || c.writing) {
		if (poll(fds, COUNT(fds), -1) > 0 && fds[1].revents)
			eventfd_read(c.ended, &(eventfd_t){ 0 });
		channel_pump(host, 0);
	}
	channel_send(host, MESSAGE(done, 0));
	channel_flush(host, -1);
	_exit(c.status);
}

/*
 * bellglass-host: runs in the sandbox, asks the supervisor for a host command, and stands in for
 * it. Linked under a program's name, it asks for that program, and if those arguments are not on
 * offer it runs the sandbox's own.
 */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "base/buf.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/strv.h"
#include "session/inside/hostexec/messages.h"

#define SELF "bellglass-host"

enum { FAILED = 125, NOT_FOUND = 127 };

/* Starts the request with the token. */
static int dial(const char *self, struct buf *request)
{
	AUTO_FREE char *path =
		xasprintf("%.*s/" FRAME_ADDRESS_FILE, (int)(strrchr(self, '/') - self), self);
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
	buf_add(request, token + 1, strlen(token + 1) + 1);
	return fd_take(&sock);
}

static void *send_input(void *arg)
{
	int sock = *(int *)arg;

	while (frame_forward(STDIN_FILENO, sock, FRAME_INPUT))
		continue;
	frame_send(sock, FRAME_INPUT, "", 0);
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

int main(int argc, char *argv[])
{
	AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
	const char *name = program_invocation_short_name;
	bool standing_in = strcmp(name, SELF) != 0;
	AUTO_BUF struct buf request = { 0 };
	int sock = self ? dial(self, &request) : -1;
	struct frame frame;
	pthread_t input;

	for (int i = !standing_in; i < argc; i++)
		buf_add(&request, i == 0 ? name : argv[i], strlen(i == 0 ? name : argv[i]) + 1);
	/* Words too long for a frame are on no offer, and the token alone gets the list. */
	if (request.len > FRAME_BODY_MAX)
		buf_resize(&request, strlen(request.data) + 1);
	for (bool sent = sock >= 0 && frame_send(sock, FRAME_RUN, request.data, request.len);
	     sent && frame_receive(sock, &frame);) {
		if (frame.type == FRAME_STATUS)
			_exit((uint8_t)frame.body[0]);
		if (frame.type == FRAME_UNKNOWN && standing_in)
			run_own(self, name, argv);
		if (frame.type == FRAME_GO)
			pthread_create(&input, NULL, send_input, &sock);
		else
			fd_write_all(frame.type == FRAME_OUTPUT ? STDOUT_FILENO : STDERR_FILENO,
				     frame.body, frame.size);
		if (frame.type == FRAME_UNKNOWN)
			return NOT_FOUND;
	}
	fputs("bellglass: the host cannot be reached from this sandbox\n", stderr);
	return FAILED;
}

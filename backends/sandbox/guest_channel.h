/* The supervisor's end of the link to the guest init. */
#pragma once

#include <sys/queue.h>

#include "backends/link/link.h"
#include "backends/rows/backend.h"

enum { GUEST_CHANNEL_PATIENCE_MS = 20000 };

struct task {
	LIST_ENTRY(task) entry;
	struct sandbox *box;
	uint32_t id;
	int status; /* -1 while it runs. */
	void (*done)(void *arg, int status);
	void *arg;
};

struct port {
	LIST_ENTRY(port) entry;
	uint32_t number; /* Above 65535 it stands for a Unix socket. */
	void (*accepted)(void *arg, int sock);
	void *arg;
};

struct arrival {
	uint32_t port;
	int sock;
};

struct guest_channel {
	struct link *link;
	struct event *readable;
	struct event *news; /* Runs callbacks for what came, perhaps in the middle of a call. */
	bool replaced;      /* The guest is a restored one that has yet to rejoin. */
	bool hushed, broken;
	struct err why; /* It broke. */

	uint32_t last_id;
	struct answer *awaited;
	LIST_HEAD(, task) tasks;
	LIST_HEAD(, port) ports;
	struct arrival arrivals[128];
	size_t arrival_count;

	struct buf replays;         /* The body of the next FRAME_REPLAY. */
	struct event *replay_timer; /* NULL until one has had to wait. */
};

/* The guest's reply to a call. */
struct answer {
	uint32_t id;
	bool came;
	int error; /* The guest's errno. */
	struct buf bytes;
	struct reader body; /* What follows the errno. */
	int fds[FRAME_FDS];
	size_t fd_count;
};
void answer_free(struct answer *answer);
#define AUTO_ANSWER __attribute__((cleanup(answer_free)))

/*
 * Takes the two ends of a byte stream to `bellglass-init stream`; for one socket, out is a
 * duplicate. Called again, it moves to a restored guest.
 */
int guest_channel_attach(struct sandbox *box, int in, int out, struct err *e);

/* Takes a Unix socket to `bellglass-init socket` on this kernel, which passes descriptors. */
int guest_channel_attach_socket(struct sandbox *box, int sock, struct err *e);

/* The guest's process is about to end, and another will be attached. */
void guest_channel_detach(struct sandbox *box);
void guest_channel_free(struct guest_channel *guest_channel); /* Accepts NULL. */

/* Sends a request and waits for its reply. The guest's own error is left in the answer. */
int guest_channel_call(struct sandbox *box, enum frame_type type, const struct buf *body,
		       int timeout_ms, struct answer *out, struct err *e);

/* Gives the sandbox up. The session hears of it, and why, from the loop. */
void guest_channel_fail(struct sandbox *box, const struct err *why);

/* Silences the guest so that it can be saved or replaced, and ends the silence. */
int guest_channel_hush(struct sandbox *box, struct err *e);
int guest_channel_wake(struct sandbox *box, struct err *e);

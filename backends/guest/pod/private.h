/* What the files of a pod's init share. */
#pragma once

#include <netinet/in.h>

#include "backends/guest/pod/pod_init.h"
#include "backends/guest/vm/guest_sync.h"
#include "backends/linux/process_tree.h"
#include "backends/tunnel/cipher.h"
#include "backends/tunnel/pod_channel.h"
#include "base/ipc/link.h"

/* pod_entrance.c: where carriers come in. */

enum { ENTRANCE_CARRIERS = 4, ENTRANCE_FDS = 1 + ENTRANCE_CARRIERS * CIPHER_FDS };

struct entrance {
	int listener;
	struct cipher_key key;
	struct carrier {
		int joiner; /* To the process that brought it, which ends when this is closed. */
		struct cipher *cipher;
	} carriers[ENTRANCE_CARRIERS]; /* The first is the link's. The rest are yet to be proven. */
	size_t turn;
};

int entrance_open(struct entrance *en, struct err *e);
void entrance_poll(const struct entrance *en, struct pollfd fds[ENTRANCE_FDS]);
void entrance_work(struct entrance *en, const struct pollfd fds[ENTRANCE_FDS], struct link *link);

/* pod_freeze.c. Zero is thawed. */

struct freeze {
	bool frozen, for_good;
	struct pids stopped;
};
void freeze_tasks(struct freeze *f);
void freeze_thaw(struct freeze *f);

/* pod_files.c: the pod's end of the file channel. `host` is the pod channel. */

struct files *files_new(int sock, struct channel *host, struct freeze *freeze);
int files_poll(const struct files *f, struct pollfd fds[GUEST_SYNC_FDS]); /* Returns a timeout. */
void files_work(struct files *f, const struct pollfd fds[GUEST_SYNC_FDS]);
void files_hurry(struct files *f);

/* pod_network.c: the resolver, and the listeners at the addresses that it gives. */

struct network *network_new(struct link *link, const struct pod_begin *begin, struct err *e);
int network_poll(const struct network *n, struct pollfd *fd); /* Returns a timeout. */
void network_work(struct network *n, const struct pollfd *fd);
void network_watch(struct network *n, int listener);

/* pod_dials.c: answers one connect that waits, after calling `expect` if it is for the gate. */
typedef void dials_expect(void *arg, uint16_t host, uint16_t port);
void dials_answer(int listener, dials_expect *expect, void *arg);

/* pod_knock.c. Zero is idle. */

struct knock {
	struct pod_knock *asked;
	uint32_t call;
	int socks[POD_TARGETS_MAX];
	int64_t began, deadline;
};
void knock_begin(struct knock *k, struct message *m);
int knock_poll(const struct knock *k, struct pollfd fds[POD_TARGETS_MAX]); /* Returns a timeout. */
void knock_work(struct knock *k, struct channel *host);

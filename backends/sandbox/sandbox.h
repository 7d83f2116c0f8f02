/*
 * A running sandbox, as the session sees it on every row. It starts empty; the agent is its first
 * task. Calls may block, each for a bounded time. Callbacks come from the event loop alone. If the
 * process that started a sandbox dies, everything in the sandbox dies.
 */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>

#include "backends/plan/launch.h"
#include "base/js.h"

struct event_base;
struct backend_ops;
struct sandbox;
struct task;

/* The row of that name. The error lists the rows, and suggests one. */
const struct backend_ops *backend_find(const char *name, struct err *e);

const struct backend_ops *backend_at(size_t index); /* NULL past the end. */
const char *backend_name(const struct backend_ops *row);

const char *backend_summary(const struct backend_ops *row);
unsigned backend_weakens(const struct backend_ops *row); /* The enum weaken values that apply. */

/* Whether this user can run the row here. If not, the error names what is missing and the fix. */
int backend_available(const struct backend_ops *row, struct err *e);

/* Likewise for KVM, without which guests are emulated. */
int backend_kvm(struct err *e);

/* Who the agent is inside. Agents refuse to run as root, so where it can, root gets uid 1000. */
struct account {
	uid_t uid;
	gid_t gid;
};
struct account backend_account(const struct backend_ops *row);

/* False for a row with no boundary: it ignores the plan's mounts, and its gate is advice. */
bool backend_contains(const struct backend_ops *row);

/* Whether the sandbox has disks of its own, on which it keeps copies of the plan's directories. */
bool backend_copies(const struct backend_ops *row);

struct sandbox_program {
	int pid; /* As the sandbox numbers it; 0 if unknown. The rest is hostile text. */
	char name[64];
	char command[512];
};

/* The moments at which the host and the sandbox must see the same files. */
enum sandbox_moment {
	MOMENT_TASK,    /* A task is about to start, or has ended. */
	MOMENT_FROZEN,  /* Nothing inside runs any more. */
	MOMENT_THAWING, /* It is about to run again, perhaps on files that were rolled back. */
	MOMENT_ENDING,  /* It is about to be killed, so nothing inside may be kept waiting. */
};

struct sandbox_hooks {
	/* Returns once they do. It is called directly, not from the loop. May be NULL. */
	int (*settle)(void *arg, enum sandbox_moment moment, struct err *e);
	/* The sandbox ended by itself. Tasks get no done call after this. */
	void (*lost)(void *arg, const char *why);
	/* A row with no boundary saw a connection that went around the gate. */
	void (*bypassed)(void *arg, int protocol, const struct sockaddr *to,
			 const struct sandbox_program *by);
	/* Something that the user should know. May be NULL. */
	void (*notice)(void *arg, const char *text);
	/* A program is connecting to a TCP port of the sandbox's loopback. May be NULL. */
	void (*dialled)(void *arg, unsigned short port, const struct sandbox_program *by);
	/* A program is binding a TCP socket, so sandbox_ports may soon change. May be NULL. */
	void (*bound)(void *arg, const struct sandbox_program *by);
	void *arg;
};

/* The plan must outlive the sandbox. On failure nothing is left behind. */
struct sandbox *sandbox_start(const struct backend_ops *row, const struct launch *plan,
			      struct event_base *loop, const struct sandbox_hooks *hooks,
			      struct err *e);

/* Kills, reaps and frees, tasks included. Accepts NULL. */
void sandbox_destroy(struct sandbox *box);

/* {engine, filesystem, network, kernel, privilege}, each cell {verdict, evidence}. Borrowed. */
json_t *sandbox_measured(const struct sandbox *box);

/* Inside, the sandbox's own addresses and the gate's. Any other but loopback leads to the gate. */
#define SANDBOX_GATE4 "192.0.0.1"
#define SANDBOX_SELF4 "192.0.0.2"
#define SANDBOX_GATE6 "fd62:656c:6c00::1"
#define SANDBOX_SELF6 "fd62:656c:6c00::2"

/* All are non-blocking. TCP and DNS come once for IPv4 and, if the kernel has it, once for IPv6. */
enum listener_kind {
	/*
	 * Listens for every TCP connection that is not to the sandbox itself, and for every one to
	 * port 53. SO_ORIGINAL_DST (level SOL_IP or SOL_IPV6, by family) says where it was going.
	 */
	LISTENER_TCP,
	/* Gets every datagram to port 53 of any address. Answer with sendto, to the sender. */
	LISTENER_DNS,
	/* Has a notice of every other datagram, which the kernel has refused: listener_refused. */
	LISTENER_UDP,
	/* Listens on the host's loopback for HTTP proxy clients, on a row with no boundary. */
	LISTENER_PROXY,
};
struct listener {
	enum listener_kind kind;
	int fd;
};

/* The sockets at which the sandbox's network ends, for the gate to serve. Borrowed. */
size_t sandbox_listeners(const struct sandbox *box, const struct listener **out);

/* Takes one notice from a LISTENER_UDP, with recv alone. False when none is left. */
bool listener_refused(int fd, struct sockaddr_storage *from, struct sockaddr_storage *to);

/*
 * Which program used the IPPROTO_TCP or IPPROTO_UDP socket that the gate sees as `from`, even if it
 * has ended since. `to` is where it was sending, or NULL if that is not known.
 */
bool sandbox_who(struct sandbox *box, int protocol, const struct sockaddr *from,
		 const struct sockaddr *to, struct sandbox_program *out);

/* Connects to a TCP port on the sandbox's loopback. Returns a stream socket; EBUSY while frozen. */
int sandbox_dial(struct sandbox *box, unsigned short port, struct err *e);

/* Listens on a TCP port of the sandbox's loopback. `accepted` takes each stream socket. */
int sandbox_listen(struct sandbox *box, unsigned short port, void (*accepted)(void *arg, int sock),
		   void *arg, struct err *e);
void sandbox_unlisten(struct sandbox *box, unsigned short port);

/* The same on a Unix socket, for as long as the sandbox lasts. The path must be writable inside. */
int sandbox_listen_path(struct sandbox *box, const char *path,
			void (*accepted)(void *arg, int sock), void *arg, struct err *e);

/* Adds each TCP port on which a program inside listens to a JSON array. */
void sandbox_ports(struct sandbox *box, json_t *out);

/* Calls nest. */
int sandbox_freeze(struct sandbox *box, struct err *e);
void sandbox_thaw(struct sandbox *box);

/* Whether the sandbox's memory can be saved now. If not, the error says why. */
int sandbox_can_save(struct sandbox *box, struct err *e);

/*
 * Freezes the sandbox, which must not be frozen, and saves its processes into an empty directory.
 * Save the files next, then thaw; the directory must last until then. On failure it is not frozen.
 */
int sandbox_save(struct sandbox *box, int dir, struct err *e);

/*
 * In a frozen sandbox whose files have been put back, replaces the processes with ones that it
 * saved. Thaw next. Tasks that were started since end with 137. On failure the present ones stay.
 */
int sandbox_restore(struct sandbox *box, int dir, struct err *e);

/* Adds the host pid of each process in the sandbox to a JSON array, where the row can see them. */
void sandbox_pids(struct sandbox *box, json_t *out);

/*
 * On a row whose processes the host cannot see, adds {path, program, pid, inside} to a JSON array
 * for each file below `dir` that one has open. The text is hostile.
 */
int sandbox_open_files(struct sandbox *box, const char *dir, json_t *out, struct err *e);

struct sandbox_usage {
	int64_t cpu_ms; /* So far. */
	int64_t memory; /* Bytes of the host's. */
};
struct sandbox_usage sandbox_usage(const struct sandbox *box);

/* The topic `activity` of docs/reference/protocol.md, without what the row cannot see. */
json_t *sandbox_activity(struct sandbox *box);

struct task_spec {
	char *const *argv;
	bool terminal; /* A new pty of rows by cols; otherwise three pipes. */
	unsigned short rows, cols;
	void (*done)(void *arg, int status); /* As a shell gives it. The task is gone afterwards. */
	void *arg;
};

/* The caller's ends, and the caller's to close: terminal alone, or the other three. Unused: -1. */
struct task_io {
	int terminal; /* Carries the pty's bytes. It need not be a pty itself. */
	int in, out, err;
};

/*
 * Returns once the program runs. If exec itself failed, *status is 126 or 127; otherwise 125. While
 * the sandbox is frozen it fails with EBUSY.
 */
struct task *task_start(struct sandbox *box, const struct task_spec *spec, struct task_io *io,
			int *status, struct err *e);
void task_resize(struct task *task, unsigned short rows, unsigned short cols);
void task_signal(struct task *task, int signo); /* To its process group. */

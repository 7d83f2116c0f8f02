/*
 * A running sandbox, as the session sees it on every row. It starts empty; the agent is its first
 * task. If the process that started a sandbox dies, everything in the sandbox dies.
 *
 * Only the functions that say so wait. The others return at once and have a deadline. Each calls
 * its `done` exactly once: from the loop, or from sandbox_destroy with ECANCELED. What `done` is
 * given is lent, unless it is a socket. Changes of state take effect in the order they were asked.
 */
#pragma once

#include "backends/linux/process_tree.h"
#include "backends/linux/program.h"
#include "backends/net/listener.h"
#include "backends/plan/launch.h"
#include "base/js.h"

struct event_base;
struct backend_ops;
struct sandbox;
struct saved;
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
struct account backend_account(const struct backend_ops *row);

/* False for a row with no boundary: it ignores the plan's mounts, and its gate is advice. */
bool backend_contains(const struct backend_ops *row);

/* Whether the sandbox has disks of its own, on which it keeps copies of the plan's directories. */
bool backend_copies(const struct backend_ops *row);

/* Whether it is on another machine, so that the host has no file of its image. */
bool backend_elsewhere(const struct backend_ops *row);

/* Whether it is a virtual machine that bellglass boots itself, in which root can do anything. */
bool backend_boots(const struct backend_ops *row);

/* Whether its kernel is an imitation of Linux, which allows nesting unasked but lacks some calls.
 */
bool backend_nests(const struct backend_ops *row);

/* Whether what is written over an image can outlast the session. */
bool backend_keeps_layer(const struct backend_ops *row);

/* `why` is NULL on success. */
typedef void sandbox_done(void *arg, const struct err *why);

/* The moments at which the host and the sandbox must see the same files. */
enum sandbox_moment {
	MOMENT_TASK,    /* A task is about to start, or has ended. */
	MOMENT_FROZEN,  /* Nothing inside runs any more. */
	MOMENT_THAWING, /* It is about to run again, perhaps on files that were rolled back. */
	MOMENT_ENDING,  /* It is about to be killed, so nothing inside may be kept waiting. */
};

struct sandbox_hooks {
	/*
	 * Calls `done` once they do or cannot, which may be before it returns, and for
	 * MOMENT_ENDING must be. May be NULL.
	 */
	void (*settle)(void *arg, enum sandbox_moment moment, sandbox_done *done, void *done_arg);
	/* The sandbox ended by itself. Tasks get no done call after this. */
	void (*lost)(void *arg, const char *why);
	/* A row with no boundary saw a connection that went around the gate. */
	void (*bypassed)(void *arg, int protocol, const struct sockaddr *to,
			 const struct sandbox_program *by);
	/* Something that the user should know. May be NULL. */
	void (*notice)(void *arg, const char *text);
	/* A program is starting. Its `dir` is given if an argument has "../". May be NULL. */
	void (*ran)(void *arg, const struct strv *argv, const char *dir);
	/* A program was refused a system call. May be NULL. */
	void (*refused)(void *arg, const char *call, const struct sandbox_program *by);
	/* A program is connecting to a TCP port of the sandbox's loopback. May be NULL. */
	void (*dialled)(void *arg, unsigned short port, const struct sandbox_program *by);
	/* sandbox_ports may soon change. *by is binding a TCP socket, or is zero. May be NULL. */
	void (*bound)(void *arg, const struct sandbox_program *by);
	/*
	 * A program wants namespaces of its own. If it is `held`, it and any that follow wait for
	 * sandbox_answer_nesting. If not, it needs WEAKEN_NESTING and is refused. May be NULL.
	 */
	void (*nesting)(void *arg, bool held, const struct sandbox_program *by);
	void *arg;
};

/* Waits. The plan must outlive the sandbox. On failure nothing is left behind. */
struct sandbox *sandbox_start(const struct backend_ops *row, const struct launch *plan,
			      struct event_base *loop, const struct sandbox_hooks *hooks,
			      struct err *e);

/* Waits, once the loop has ended. Kills, reaps and frees, tasks included. Accepts NULL. */
void sandbox_destroy(struct sandbox *box);

/* No `done` will be called for what was asked with arg, though it is still done. Accepts NULL. */
void sandbox_forget(struct sandbox *box, const void *arg);

/* What the probe found: see backends/probe/measurement.h. Borrowed. */
const struct measurement *sandbox_measurement(const struct sandbox *box);

/* Ends the wait that the hook `nesting` began. From the first yes on, the sandbox is nested. */
void sandbox_answer_nesting(struct sandbox *box, bool allowed);
bool sandbox_nested(const struct sandbox *box); /* Accepts NULL. */

/* The limits that are in force, whether they were asked for or are defaults. Borrowed. */
const struct limits *sandbox_limits(const struct sandbox *box);

/* The sockets at which the sandbox's network ends, for the gate to serve. Borrowed. */
size_t sandbox_listeners(const struct sandbox *box, const struct listener **out);

/*
 * Which program used the IPPROTO_TCP or IPPROTO_UDP socket that the gate sees as `from`, even if it
 * has ended since. `to` is where it was sending, or NULL. If that cannot be told, *by is zero.
 */
typedef void sandbox_who_done(void *arg, const struct sandbox_program *by);
void sandbox_who(struct sandbox *box, int protocol, const struct sockaddr *from,
		 const struct sockaddr *to, sandbox_who_done *done, void *arg);

/* Connects to a TCP port on the sandbox's loopback, once it is not frozen. On failure sock is -1.
 */
typedef void sandbox_dial_done(void *arg, int sock, const struct err *why);
void sandbox_dial(struct sandbox *box, unsigned short port, sandbox_dial_done *done, void *arg);

/* Listens on such a port, likewise. `accepted` takes each stream socket until sandbox_unlisten. */
typedef void sandbox_accepted(void *arg, int sock);
void sandbox_listen_async(struct sandbox *box, unsigned short port, sandbox_accepted *accepted,
			  sandbox_done *done, void *arg);
void sandbox_unlisten(struct sandbox *box, unsigned short port);

/* These wait, and so are for a module's start. A Unix socket's path must be writable inside. */
int sandbox_listen(struct sandbox *box, unsigned short port, sandbox_accepted *accepted, void *arg,
		   struct err *e);
int sandbox_listen_path(struct sandbox *box, const char *path, sandbox_accepted *accepted,
			void *arg, struct err *e);

/* The TCP ports on which programs inside listen. If it cannot be asked, those of the last time. */
typedef void sandbox_ports_done(void *arg, const uint16_t *ports, size_t count);
void sandbox_ports(struct sandbox *box, sandbox_ports_done *done, void *arg);

/* On a row whose processes the host cannot see, the files below `dir` that they have open. */
struct sandbox_file {
	int pid;
	const char *program, *path; /* Hostile text. The path is relative to `dir`. */
};
typedef void sandbox_files_done(void *arg, const struct sandbox_file *files, size_t count,
				const struct err *why);
void sandbox_open_files(struct sandbox *box, const char *dir, sandbox_files_done *done, void *arg);

/* The topic `activity`: {processes, commands, blocked}, without what the row cannot see. */
typedef void sandbox_activity_done(void *arg, json_t *activity);
void sandbox_activity(struct sandbox *box, sandbox_activity_done *done, void *arg);

/* Whether the row can be given a mount while it runs. */
bool sandbox_can_show(const struct sandbox *box);

/* On such a row, adds MOUNT_RO mounts, each together with the MOUNT_HIDE ones within it. */
void sandbox_show(struct sandbox *box, const struct launch *more, sandbox_done *done, void *arg);

/* Whether something is at a path that no guard serves. False on any other row. */
bool sandbox_has(const struct sandbox *box, const char *path);

/* Brings the host's files and the sandbox's up to date with each other. */
void sandbox_settle(struct sandbox *box, sandbox_done *done, void *arg);

/* Freezes nest, and each that succeeds needs its thaw. A thaw's `done` may be NULL. */
void sandbox_freeze(struct sandbox *box, sandbox_done *done, void *arg);
void sandbox_thaw(struct sandbox *box, sandbox_done *done, void *arg);

/*
 * Freezes the sandbox, which must not be frozen, and saves its processes: see saved.h. Save the
 * files next, then thaw. On failure it is not frozen. `to` must last until `done`.
 */
void sandbox_save(struct sandbox *box, struct saved *to, sandbox_done *done, void *arg);

/*
 * In a frozen sandbox whose files have been put back, replaces the processes with ones that it
 * saved. Thaw next. Tasks that were started since end with 137. On failure the present ones stay.
 */
void sandbox_restore(struct sandbox *box, struct saved *from, sandbox_done *done, void *arg);

/* Runs `work` in its turn among the changes of state, on a coroutine, so that it may wait. */
typedef int sandbox_job(void *arg, struct err *e);
void sandbox_work(struct sandbox *box, sandbox_job *work, sandbox_done *done, void *arg);

/* Its tasks; and on a row that saves memory, its open streams and the bytes from it so far. */
struct sandbox_traffic {
	size_t tasks, streams, bytes;
};
struct sandbox_traffic sandbox_traffic(const struct sandbox *box);

/* Adds the sandbox's processes on the host, parents first. */
void sandbox_processes(const struct sandbox *box, struct pids *out);

struct sandbox_usage {
	int64_t cpu_ms; /* So far. */
	int64_t memory; /* Bytes of the host's. */
};
struct sandbox_usage sandbox_usage(const struct sandbox *box);

/* The ends of a task's terminal, or else of its three pipes. Unused: -1. fd_take what you keep. */
struct task_io {
	int terminal; /* Carries the pty's bytes. It need not be a pty itself. */
	int in, out, err;
};

/* A status is as a shell gives it. The task is gone after `failed` or `ended`. */
struct task_spec {
	char *const *argv;
	bool terminal; /* A new pty of rows by cols; otherwise three pipes. */
	unsigned short rows, cols;
	void (*started)(void *arg, struct task_io *io);
	/* Instead of `started`. If exec itself failed, the status is 126 or 127; otherwise 125. */
	void (*failed)(void *arg, int status, const struct err *why);
	void (*ended)(void *arg, int status);
	void (*stopped)(void *arg, bool stopped); /* By a signal, or no longer. May be NULL. */
	void *arg;
};

/* Starts a program, once the sandbox is not frozen. A signal may be sent before it has started. */
struct task *task_start(struct sandbox *box, const struct task_spec *spec);
void task_resize(struct task *task, unsigned short rows, unsigned short cols);
void task_signal(struct task *task, int signo); /* To its process group. */

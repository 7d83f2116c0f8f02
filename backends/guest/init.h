/* The guest init: pid 1 of a sandbox. It serves the messages of messages.h. */
#pragma once

#include <sys/queue.h>
#include <sys/types.h>

#include "backends/guest/messages.h"
#include "backends/guest/pod/pod_init.h"
#include "base/ipc/stream.h"

enum { FORWARDS_MAX = 128 };

struct task {
	LIST_ENTRY(task) entry;
	uint32_t id;
	pid_t pid;        /* 0 once it has been reaped. */
	uint8_t status;   /* Then, as a shell gives it. */
	pid_t group;      /* The program. With a terminal, `pid` is its session's leader. */
	bool stopped;     /* As the host was last told. */
	int terminal;     /* The pty's master, or -1. */
	int signal_relay; /* Takes signals for its foreground group, or -1. */
	uint32_t first_stream, last_stream;
};

/* A listening socket whose connections go to the host. */
struct forward {
	uint32_t id;
	int sock;
};

struct init {
	struct channel *host;
	struct pod *pod; /* NULL unless it is pid 1 of one. */
	int end;         /* Why that has closed, as an errno value; or 0. */
	const struct guest_hello *filters;
	struct buf calls;   /* What INSPECT_CALLS gives. */
	struct buf replays; /* Served paths that wait for the next replayer. */
	pid_t replayer;     /* Or 0. */
	bool hushed;
	bool children_changed; /* Since tasks_report last ran. */
	LIST_HEAD(, task) tasks;
	struct forward forwards[FORWARDS_MAX];
	size_t forward_count;
	struct guest_ports ports;  /* As at the last look. */
	int64_t look_at, look_gap; /* When the next is due, and after how long. No gap: none is. */
};

/*
 * Serves until the host has gone, and returns an exit status. Takes the two ends of a byte stream,
 * or a Unix socket and -1. `heard` is as for a channel.
 */
int init_serve(int in, int out, void (*heard)(void *init));
pod_serve init_serve_pod;

/* Handles one message. */
typedef void init_handler(void *init, struct message *m);

/* Puts the calling process under a task's filter. *listener is the filter's, or -1. Sets errno. */
int confine_task(const struct init *init, int *listener);

/* Loads a seccomp filter, unless it is empty, with no new privileges. Sets errno. */
int confine_with(struct bytes filter);

/* Tries the dangerous system calls as a task would, into init->calls. Returns an errno value. */
int confine_try(struct init *init);

/* For a program that an engine starts: loads the filter in the file args[0], and runs the rest. */
int confine_program(char **args);

/* Runs a program, found on the PATH of env. Returns only with an errno value. */
int exec_program(const struct strv *argv, const struct strv *env);

init_handler tasks_spawn, tasks_resize, tasks_signal;
void tasks_reap(struct init *init);
void tasks_report(struct init *init); /* Tells of those that have ended and whose output is over. */

/* From a terminal's session leader, which stays behind. Returns in its job, or -1 with errno. */
int job_start(int terminal);
void job_check(struct init *init, struct task *task); /* Tells the host if it stops or goes on. */
uint8_t job_status(int status);                       /* A wait status, as a shell gives it. */

bool signal_relay_needed(int master);
void signal_relay_start(int terminal, int orders); /* From the leader of the terminal's session. */
void signal_relay_signal(const struct task *task, int signo);
stream_filter_fn signal_relay_filter; /* Turns the keys that should raise signals into them. */

int loopback_connect(uint16_t port); /* A socket, or -1 with errno. */
init_handler loopback_dial, loopback_listen, loopback_unlisten;
void loopback_accept(struct init *init, const struct forward *forward);

/* As pid 1 of an engine jail, starts its programs. args[0] is the number of its channel. */
int jail_serve(char **args);

/* Waits for the end of standard input, then empties and removes the cgroups at these paths. */
int sweep_cgroups(char **paths);

int inspect_read(const char *path, struct buf *out); /* The start of a file. Fails with errno. */
init_handler inspect_answer;

/* The youngest process with a descriptor that matches, or 0. `text` is what `link` points to. */
typedef bool processes_match(pid_t pid, const char *link, const char *text, void *arg);
pid_t processes_holder(processes_match *match, void *arg);
bool processes_ports_changed(struct init *init); /* Since the last call. */
init_handler processes_list, processes_files, processes_who, processes_ports;

init_handler show_path;

init_handler replay_edits;
void replay_reaped(struct init *init, pid_t pid);

/* The guest init: pid 1 of a sandbox. It serves the frames of backends/link/protocol.h. */
#pragma once

#include <sys/queue.h>
#include <sys/types.h>

#include "backends/link/link.h"
#include "base/strv.h"

enum { DOORS_MAX = 128 };

struct job {
	LIST_ENTRY(job) entry;
	uint32_t id;
	pid_t pid;        /* 0 once it has been reaped. */
	int status;       /* Then, as a shell gives it. */
	int terminal;     /* The pty's master, or -1. */
	int signal_relay; /* Takes signals for its foreground group, or -1. */
	uint32_t first_stream, streams;
};

/* A loopback port whose connections go to the host. */
struct door {
	uint32_t port; /* Above 65535 it stands for a Unix socket. */
	int sock;
};

struct init {
	struct link *link;
	struct buf confining, watching; /* The two filters of FRAME_HELLO. */
	struct buf calls;               /* What LOOK_CALLS gives. */
	struct buf replays;             /* Served paths that wait for the next replayer. */
	pid_t replayer;                 /* Or 0. */
	bool hushed;
	LIST_HEAD(, job) jobs;
	struct door doors[DOORS_MAX];
	size_t door_count;
};

/* Serves until the host has gone, and returns an exit status. Takes in and out. */
int init_serve(int in, int out, bool passes);

/* Answers a request with an errno value, or 0, and what `rest` holds if it is not NULL. */
void init_reply(struct init *init, const struct frame *request, int error, const struct buf *rest);

/* Puts the calling process under a task's filter. *listener is the filter's, or -1. Sets errno. */
int confine_task(const struct init *init, int *listener);

/* Tries the dangerous system calls as a task would, into init->calls. Returns an errno value. */
int confine_try(struct init *init);

/* For a program that an engine starts: loads the filter in the file args[0], and runs the rest. */
int confine_program(char **args);

/* Runs a program, found on the PATH of env. Returns only with an errno value. */
int exec_program(const struct strv *argv, const struct strv *env);

void job_spawn(struct init *init, struct frame *request);
void job_resize(struct init *init, struct frame *request);
void job_signal(struct init *init, struct frame *request);
void job_reap(struct init *init);
void job_report(struct init *init); /* Tells of those that have ended, once their output is over. */
void job_describe(const struct init *init, struct buf *out);
void job_keep_only(struct init *init, struct reader ids);

bool signal_relay_needed(int master);
void signal_relay_start(int terminal, int orders); /* From the leader of the terminal's session. */
void signal_relay_signal(const struct job *job, int signo);
link_sifter signal_relay_sift; /* Turns the keys that should raise signals into them. */

int door_connect(uint16_t port); /* A socket, or -1 with errno. */
void door_dial(struct init *init, struct frame *request);
void door_listen(struct init *init, struct frame *request);
void door_unlisten(struct init *init, struct frame *request);
void door_accept(struct init *init, const struct door *door);

/* Waits for the end of standard input, then empties and removes the cgroups at these paths. */
int sweep_cgroups(char **paths);

void look_answer(struct init *init, struct frame *request);
void replay_edits(struct init *init, struct frame *request);
void replay_reaped(struct init *init, pid_t pid);

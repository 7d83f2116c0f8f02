/* What the supervisor and the guest init say to each other. The host trusts no answer. */
#pragma once

#include "backends/linux/file_identity.h"
#include "backends/linux/program.h"
#include "base/ipc/channel.h"

enum {
	GUEST_READ_MAX = 1 << 20,
	GUEST_PROCESSES_MAX = 1000,
	GUEST_FILES_MAX = 2048,
	GUEST_QUESTIONS_MAX = 4096,
	GUEST_SLOW_MS = 200, /* The delay of the row test-slow. */
};

/* The reply to a call that has no other. Here and below, an error is an errno value, or 0. */
struct guest_outcome {
	int error;
};
LAYOUT(guest_outcome, FIELD(error))

/*
 * The first call: two seccomp filters, either of which may be empty. A task gets the second, which
 * notifies, and if that cannot be loaded the first.
 */
struct guest_hello {
	struct bytes confining, watching;
};
LAYOUT(guest_hello, FIELD(confining), FIELD(watching))

/* Tasks. The host chooses their ids. */

struct guest_spawn {
	uint32_t task;
	bool terminal;
	uint16_t rows, cols;
	const char *dir;
	struct strv argv, env;
	uint32_t umask;
	uint64_t stack, core; /* Soft limits. */
};
LAYOUT(guest_spawn, FIELD(task), FIELD(terminal), FIELD(rows), FIELD(cols), FIELD(dir), FIELD(argv),
       FIELD(env), FIELD(umask), FIELD(stack), FIELD(core))

struct guest_spawned {
	int error;
	bool in_exec;                   /* It was exec itself that failed. */
	struct descriptor in, out, err; /* A terminal comes as `in`, alone. */
	struct descriptor notifier;     /* Of the filter that watches. */
};
LAYOUT(guest_spawned, FIELD(error), FIELD(in_exec), FIELD(in), FIELD(out), FIELD(err),
       FIELD(notifier))

struct guest_resize {
	uint32_t task;
	uint16_t rows, cols;
};
LAYOUT(guest_resize, FIELD(task), FIELD(rows), FIELD(cols))

struct guest_signal {
	uint32_t task;
	int number;
};
LAYOUT(guest_signal, FIELD(task), FIELD(number))

/* From the guest, once the task's output has been delivered. The status is as a shell gives it. */
struct guest_exited {
	uint32_t task;
	uint8_t status;
};
LAYOUT(guest_exited, FIELD(task), FIELD(status))

/* From the guest: a signal has stopped the task, or it runs again. */
struct guest_stopped {
	uint32_t task;
	bool stopped;
};
LAYOUT(guest_stopped, FIELD(task), FIELD(stopped))

/* Changes the mode of a directory, or fails with ENOTDIR. The path is relative, and may be empty.
 */
struct guest_chmod {
	struct descriptor start;
	const char *path;
	uint32_t mode;
};
LAYOUT(guest_chmod, FIELD(start), FIELD(path), FIELD(mode))

#define GUEST_SHOWN "/run/bellglass/shown"

/* Binds what is at `path` below GUEST_SHOWN at that path itself. The reply is a guest_outcome. */
struct guest_show {
	const char *path;
	const char *tag; /* Unless empty, a virtio-fs share to mount at GUEST_SHOWN meanwhile. */
};
LAYOUT(guest_show, FIELD(path), FIELD(tag))

/* Connections to and from the guest's loopback. */

struct guest_dial {
	uint16_t port;
};
LAYOUT(guest_dial, FIELD(port))

struct guest_dialled {
	int error;
	struct descriptor sock;
};
LAYOUT(guest_dialled, FIELD(error), FIELD(sock))

/* On a Unix socket, or on the port if the path is empty. The host chooses the id. */
struct guest_listen {
	uint32_t id;
	uint16_t port;
	const char *path;
};
LAYOUT(guest_listen, FIELD(id), FIELD(port), FIELD(path))

struct guest_unlisten {
	uint32_t id;
};
LAYOUT(guest_unlisten, FIELD(id))

/* From the guest. */
struct guest_accepted {
	uint32_t id;
	struct descriptor sock;
};
LAYOUT(guest_accepted, FIELD(id), FIELD(sock))

/* From the guest: guest_list_ports would now get another answer. */
LAYOUT_EMPTY(guest_ports_changed)

/* Questions about what runs inside. */

LAYOUT(sandbox_program, FIELD(pid), FIELD(name), FIELD(command))

struct guest_process {
	struct sandbox_program program;
	int parent;
	uint32_t memory_kb;
};
LAYOUT(guest_process, FIELD_STRUCT(program, sandbox_program), FIELD(parent), FIELD(memory_kb))

/* Who holds the socket with that port, or failing that, one that is connected to that address. */
struct guest_who {
	bool tcp;
	uint16_t port, to_port;
	uint8_t to[16]; /* IPv4 is in its mapped form. */
};
LAYOUT(guest_who, FIELD(tcp), FIELD(port), FIELD(to_port), FIELD(to))

LAYOUT_EMPTY(guest_list_processes)

/* The reply to both. */
struct guest_processes {
	struct guest_process *items;
	size_t count;
};
LAYOUT(guest_processes, FIELD_LIST(items, guest_process, GUEST_PROCESSES_MAX))

LAYOUT_EMPTY(guest_list_ports)

/* A bit for each TCP port that listens on the loopback. */
struct guest_ports {
	uint8_t bits[(UINT16_MAX + 1) / 8];
};
LAYOUT(guest_ports, FIELD(bits))

struct guest_list_files {
	const char *dir;
};
LAYOUT(guest_list_files, FIELD(dir))

struct guest_file {
	int pid;
	char program[64];
	char *path; /* Relative to the directory. */
};
LAYOUT(guest_file, FIELD(pid), FIELD(program), FIELD_MAX(path, 4096))

struct guest_files {
	struct guest_file *items;
	size_t count;
};
LAYOUT(guest_files, FIELD_LIST(items, guest_file, GUEST_FILES_MAX))

/* What the probe can ask. The subject is a path, and the answer a text, unless it says otherwise.
 */
enum inspection {
	INSPECT_READ,      /* The start of a file. */
	INSPECT_LINK,      /* A link's text. */
	INSPECT_IDENTITY,  /* No text, but the identity. */
	INSPECT_CONNECT,   /* To a loopback port, in decimal. Nothing but the error. */
	INSPECT_ROUTE,     /* No subject. Whether one leads to the internet; no packet is sent. */
	INSPECT_CALLS,     /* No subject. A line "NAME ERRNO" for each dangerous system call. */
	INSPECT_PROCESSES, /* No subject. How many there are, in decimal. */
	INSPECT_UNLINKED,  /* No subject. A deleted file in use that is not in memory, if any. */
	INSPECT_MAPPED,    /* No subject. A line for each file whose code a process has mapped. */
};

struct guest_question {
	enum inspection kind;
	char *subject;
};
LAYOUT(guest_question, FIELD(kind), FIELD(subject))

struct guest_inspect {
	struct guest_question *items;
	size_t count;
};
LAYOUT(guest_inspect, FIELD_LIST(items, guest_question, GUEST_QUESTIONS_MAX))

LAYOUT(file_identity, FIELD(filesystem), FIELD(device), FIELD(inode), FIELD(changed), FIELD(shape))

struct guest_finding {
	int error;
	char *text;
	struct file_identity identity;
};
LAYOUT(guest_finding, FIELD(error), FIELD_MAX(text, GUEST_READ_MAX),
       FIELD_STRUCT(identity, file_identity))

/* One for each question. */
struct guest_findings {
	struct guest_finding *items;
	size_t count;
};
LAYOUT(guest_findings, FIELD_LIST(items, guest_finding, GUEST_QUESTIONS_MAX))

/* Paths that the host has edited: see backends/sandbox/replay.h. */
struct guest_replay {
	struct strv served, copied;
};
LAYOUT(guest_replay, FIELD(served), FIELD(copied))

/* Snapshots. After its reply to this, a hushed guest is silent, and so can be saved. */
struct guest_hush {
	bool hushed;
};
LAYOUT(guest_hush, FIELD(hushed))

/*
 * The call to a restored guest, and its reply. Each side drops the streams and the tasks that the
 * other does not have.
 */
struct guest_rejoin {
	struct bytes streams; /* From stream_describe. */
	struct bytes tasks;   /* Their ids, each of four bytes. */
};
LAYOUT(guest_rejoin, FIELD(streams), FIELD(tasks))

static inline bool guest_rejoin_has(const struct guest_rejoin *theirs, uint32_t task)
{
	for (struct reader r = { theirs->tasks.data, theirs->tasks.size, false }; r.left >= 4;)
		if (reader_u32(&r) == task)
			return true;
	return false;
}

/* Calls to `bellglass-init jail`, which holds an engine jail. The reply to each is `done`. */

enum { ENGINE_FDS = 5 };

struct engine_fd {
	struct descriptor is;
};
LAYOUT(engine_fd, FIELD(is))

/* What is done to each program of an engine before it runs. Zero is nothing. */
struct engine_limits {
	bool drops;            /* Every capability but these: */
	uint32_t capabilities; /* A bit for each. */
	struct bytes filter, second_filter;
	struct strv env;
};
LAYOUT(engine_limits, FIELD(drops), FIELD(capabilities), FIELD(filter), FIELD(second_filter),
       FIELD(env))

/* Answered once the program runs. It gets the descriptors from number 3 on. */
struct engine_run {
	struct strv argv;
	struct engine_fd *fds;
	size_t fd_count;
	struct engine_limits limits;
};
LAYOUT(engine_run, FIELD(argv), FIELD_LIST(fds, engine_fd, ENGINE_FDS),
       FIELD_STRUCT(limits, engine_limits))

/* To all its programs. SIGKILL is answered once they have gone. */
struct engine_signal {
	int number;
};
LAYOUT(engine_signal, FIELD(number))

/*
 * What a row implements. It has only to start the guest init with the plan's files and one network
 * path, and to freeze, thaw and stop it. Tasks, ports and the probe are the same on every row.
 *
 * `start` and `stop` may block. The other operations run on a coroutine, one at a time, and must do
 * all their waiting through base/coroutine.h, with a deadline.
 */
#pragma once

#include <sys/queue.h>

#include "backends/linux/identity.h"
#include "backends/probe/measurement.h"
#include "backends/sandbox/sandbox.h"

/*
 * Where an engine that serves the sandbox's files sees new mounts. The guest binds those that do
 * not lie in a directory which it has from the host already.
 */
struct served_tree {
	pid_t pid;        /* These two are in its mounts. */
	const char *root; /* NULL if there is none. */
	const char
		*aside; /* What the guest has at GUEST_SHOWN; or NULL, and it mounts `tag` there. */
	const char *tag; /* Of the virtio-fs share that is `root`. */
};

struct sandbox {
	const struct backend_ops *row;
	const struct launch *plan;
	struct event_base *loop;
	struct sandbox_hooks hooks;
	struct guest_channel *guest_channel; /* The row calls guest_channel_attach. */
	int log; /* For the engine's standard error. Errors quote its end. */

	/* The row's start fills these in. All but `state` are freed for it. */
	void *state;
	char *engine;      /* Its name and version, for people. */
	pid_t pid;         /* The host process from which all of the sandbox's descend. */
	pid_t subject;     /* The host process whose privilege the agent wields, if not `pid`. */
	struct strv env;   /* For tasks; it starts as the plan's. */
	struct buf filter; /* A seccomp filter for the guest, or empty. */
	bool watched;      /* Tasks run on this kernel, so their connections can be watched. */
	bool emulated;     /* Its processor is emulated. */
	int boot_ms;       /* How long the guest init may take to answer; it has a default. */
	struct listeners listeners;
	const struct measured_node *node; /* Of a row that is elsewhere. It stays the row's. */
	struct identity who;              /* Of a row that can show more. */
	struct served_tree served;        /* Of a row whose kernel is not this one. */
	struct strv bound; /* The paths that its guest was told to bind from there. */

	struct cgroup *cgroup; /* Made before the row starts, if the plan has limits. */
	struct limits limits;  /* Those in force. A row that chooses one by itself sets it. */
	struct runaway *runaway;
	struct freezer *freezer;
	struct watch *watch;
	struct buf nesting_calls; /* Those that wait for sandbox_answer_nesting. */
	bool nested;
	struct measurement measured;
	unsigned freezes;
	unsigned chmods;   /* Those that wait: see setgid.h. */
	bool used, frozen; /* A task has been started; the row's freeze is in force. */
	bool lost, ending; /* The session has been told so; it has called sandbox_destroy. */

	TAILQ_HEAD(, change) changes;
	struct coroutine *coroutine; /* Of the change that is under way. */
	TAILQ_HEAD(, request) requests;
	LIST_HEAD(, task) tasks;
	TAILQ_HEAD(, guest_forward) forwards;
	uint32_t last_id; /* Of a task or a forward. */
	struct buf ports; /* Those that listened when the guest was last asked, as uint16_t. */
	struct strv replay_served, replay_copied;
	size_t replay_size;
};

/* The limits that an engine applies by itself. A cgroup takes the rest. */
enum { LIMIT_MEMORY = 1, LIMIT_CPUS = 2, LIMIT_PIDS = 4, LIMIT_IO = 8 };

struct backend_ops {
	const char *name;
	const char *summary; /* One line, for help. */
	bool contains;
	bool copies;      /* It shares no directory with the host. */
	bool root_inside; /* Tasks run as uid 0 of the sandbox, whoever starts it. */
	bool boots;       /* Tasks run in a guest that bellglass's VM init has set up. */
	bool nests;       /* Its kernel is not Linux, and allows nesting unasked. */
	bool elsewhere;   /* It is on another machine, which fetches the image by itself. */
	bool takes_image;
	bool keeps_layer;       /* It applies plan->layer. */
	unsigned weakens;       /* The enum weaken values that apply. */
	unsigned own_limits;    /* LIMIT_ values. */
	unsigned cgroup_limits; /* Those whose default a cgroup keeps, where there can be one. */

	/* Usable by this user on this host? If not, say what to install. plan may be NULL. */
	int (*available)(const struct launch *plan, struct err *e);
	int (*start)(struct sandbox *box, struct err *e);
	/* Kills, reaps, and frees box->state. It follows every start, even one that failed. */
	void (*stop)(struct sandbox *box);

	int (*freeze)(struct sandbox *box, struct err *e);
	void (*thaw)(struct sandbox *box);

	/* Bytes of the guest's memory, if no process of the host's is charged for it. May be NULL.
	 */
	int64_t (*memory_used)(struct sandbox *box);

	/* Brings copied files up to date, before a task starts and after it ends. May be NULL. */
	void (*settle)(struct sandbox *box);

	/*
	 * Memory checkpoints; all four are NULL on a row without, and can_save may be on any. The
	 * guest is frozen when save and restore are called, and hushed too for save; a thaw follows
	 * both. Whichever of those replaces the guest's process calls guest_channel_attach
	 * again. A failure must leave the guest alive. With plan->saved, `start` leaves things as
	 * `restore` does, and calls saved_check first.
	 */
	int (*can_save)(struct sandbox *box, struct err *e);
	int (*save)(struct sandbox *box, const struct saved *to, struct err *e);
	int (*restore)(struct sandbox *box, const struct saved *from, struct err *e);
	void (*depends)(const struct sandbox *box, json_t *out); /* See saved_depend. */
};

extern const struct backend_ops backend_process, backend_confined, backend_container,
	backend_rootless, backend_gvisor;
extern const struct backend_ops backend_firecracker, backend_kata, backend_qemu_disk,
	backend_qemu_virtiofs, backend_kubernetes;

/* For tests, and in no list: `confined`, with every call to the guest or the engine 200 ms late. */
extern const struct backend_ops backend_test_slow;

/* Adds the end of the engine's standard error to e, if it wrote any. Returns -1. */
int sandbox_quote_log(const struct sandbox *box, struct err *e);

void sandbox_clear_log(const struct sandbox *box);

/* Kills and reaps box->pid. A `reaper` is first given time to end its tasks. */
void sandbox_end_init(struct sandbox *box, bool reaper);

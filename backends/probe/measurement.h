/* What the probe has found out about a sandbox. Texts may quote the guest, and so are hostile. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct measured_cell {
	const char *verdict;
	char *evidence;
	bool weak;
};

/* Something of the host's that the guest tried to reach. */
struct measured_attempt {
	const char *what;
	char *path;
	const char *result; /* "reached", "blocked", or "absent" if the host has no such thing. */
};

/* What a row has found out about the other machine that its sandbox is on. */
struct measured_node {
	int64_t since_ms;    /* When that took the sandbox up, by its own clock; or -1. */
	const char *network; /* The evidence that the sandbox cannot use that machine's. */
	struct measured_attempt attempts[4];
	size_t attempt_count;
};

struct measurement {
	struct measured_cell filesystem, network, kernel, privilege;
	const char *via, *transport; /* How the workspace gets in, and how it is guarded. */
	int uid;                     /* The agent's, inside. */
	struct measured_attempt *attempts;
	size_t attempt_count, attempt_room;

	/* The sandbox adds these. */
	const char *engine;
	bool emulated, saves_memory;
	int64_t start_ms;
};

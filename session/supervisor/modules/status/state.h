/* What the files of this folder share. */
#pragma once

#include "session/supervisor/modules/status/status.h"

struct digest {
	char text[33];
};

struct standing {
	struct session *session;
	json_t *shown;
	struct event *publish;
	int64_t published;
	bool unsaved;

	/* pulse.c */
	struct event *tick;
	int64_t stirred, sampled, cpu_ms;
	uint64_t stirs;
	int busy;
	bool resting, called;

	/* totals.c */
	struct event *recount;
	int64_t asked, rested_at;
	bool counting, outdated;
	struct digest all, agents, users; /* Of the changed files, by author. */
	status_counted *counted, *next;
};

/* Has the status saved and announced soon. */
void status_touch(struct session *s);

void pulse_open(struct session *s);
const char *pulse_activity(const struct standing *st);

void totals_open(struct session *s);
void totals_count(struct session *s); /* At once, for when the sandbox is gone. */

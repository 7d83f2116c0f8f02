/* The supervisor's side of the rule that records: the list of reads, and asking when space runs
 * out. */
#pragma once

#include "session/supervisor/core/session.h"

struct recording {
	struct session *session;
	char *repository; /* One that lies outside the workspace, or NULL. */
	int dir;          /* The change log's, or -1. */

	json_t *reads; /* The latest, oldest first. */
	int64_t read_count;
	off_t read_offset;
	struct event *seen;

	struct event *retry;
	bool asking, unsaved;
	int quiet_retries; /* How many have gone by with nothing stuck. */
};

/*
 * For a session that is starting, makes the log if it will be guarded; `first` says that checkpoint
 * 0 is still to come. For one that has ended, opens the log if there is one.
 */
int recording_open(struct recording *r, struct session *s, bool starting, bool first,
		   struct err *e);
void recording_stop(struct recording *r); /* The sandbox is gone. */
void recording_close(struct recording *r);

json_t *recording_reads(struct recording *r); /* The topic. */

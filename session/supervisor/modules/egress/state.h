/* What the files of this folder share. Each member belongs to the file of its name. */
#pragma once

#include "session/grants/grants.h"
#include "session/supervisor/core/session.h"

struct egress {
	struct session *s;
	struct strv writable; /* Host paths that the sandbox can change. */
	struct grants *grants;
	struct gate *gate; /* NULL with no network, and for an ended session. */
	struct egress_log *egress_log;
	struct requests *requests;
	struct offers *offers;
	struct net *net;
	struct answers *answers;
	struct logins *logins;
	struct ssh_broker *ssh;  /* sshagent.c's. */
	struct asker *askers;    /* ask.c's. */
	char *ca;                /* The session's certificate, from when the gate has made it. */
	struct err gate_failure; /* Why it ended before that. */
	int64_t gate_started;
	int gate_deaths; /* In quick succession. */
};

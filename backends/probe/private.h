#pragma once

#include "backends/guest/messages.h"
#include "backends/probe/probe.h"

struct probe {
	const struct probe_subject *subject;
	struct guest_inspect questions;
	size_t room;
	struct guest_findings *findings;
	bool one_kernel;    /* Known once the guest has answered. */
	bool docker_socket; /* Known once the filesystem has been judged. */
	struct measurement *out;
};

/* The questions go together. What was not asked has failed, and what failed has an empty text. */
void probe_ask(struct probe *p, enum inspection kind, const char *subject);
const struct guest_finding *probe_finding(const struct probe *p, enum inspection kind,
					  const char *subject);

PRINTF(3, 4)
struct measured_cell probe_cell(const char *verdict, bool weak, const char *evidence, ...);
void probe_tried(struct probe *p, const char *what, const char *path, const char *result);

/* Whether the guest is in the caller's namespace of this kind: "mnt", "net", "pid" or "user". */
bool probe_shares(const struct probe *p, const char *kind);
const char *probe_namespace(const struct probe *p, const char *kind);

void filesystem_ask(struct probe *p);
int filesystem_judge(struct probe *p, struct err *e);

void privilege_ask(struct probe *p);
int privilege_judge(struct probe *p, struct err *e);

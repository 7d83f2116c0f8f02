/*
 * Measures a sandbox before its first task. The guest init looks around, the host does the same,
 * and each verdict comes from how the two differ. Nothing here knows one row from another.
 */
#pragma once

#include "backends/sandbox/query.h"

/* What sandbox_measured gives. */
json_t *probe_measure(struct sandbox *box, struct err *e);

/* The rest is shared by the files of this folder. */
struct probe {
	struct sandbox *box;
	struct query inside;
	bool one_kernel;    /* Known once the survey has run. */
	bool docker_socket; /* Known once the filesystem has been judged. */
	json_t *reach;      /* {what, path, result} for each thing that was tried. */
};

PRINTF(3, 4) json_t *probe_cell(const char *verdict, bool weak, const char *evidence, ...);

/* `result` is "reached", "blocked", or "absent" if the host has no such thing either. */
void probe_tried(struct probe *p, const char *what, const char *path, const char *result);

/* Whether the guest is in the caller's namespace of this kind: "mnt", "net", "pid" or "user". */
bool probe_shares(const struct probe *p, const char *kind);
const char *probe_namespace(const struct probe *p, const char *kind);

void files_ask(struct probe *p);
json_t *files_judge(struct probe *p, struct err *e);

void privilege_ask(struct probe *p);
json_t *privilege_judge(struct probe *p, bool separate_kernel, struct err *e);
int privilege_uid(const struct probe *p); /* The agent's, inside. */

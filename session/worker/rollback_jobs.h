/* What the worker's two ways of rolling back share. */
#pragma once

#include "session/worker/past/past.h"
#include "session/worker/restore/plan.h"
#include "session/worker/worker.h"

struct rollback {
	struct worker *worker;
	const struct job *job;
	const json_t *target;
	json_t *record; /* Of the checkpoint that saves the present: {to, paths, keep_git, ...}. */
	struct plan plan; /* From the workspace to the checkpoint. */
	bool everything;
	bool one_hunk; /* No checkpoint holds the result, so a crash takes it back. */
	char temporary[32];
};

/* Makes r->plan. Unless `dry`, it first stores all that the plan will replace. */
int rollback_plan(struct rollback *r, bool dry, struct err *e);

/* Refuses a path that is in neither tree. `known` may be NULL, or vouches for others. */
int rollback_check_paths(const struct rollback *r, const struct past *known, struct err *e);

/* Makes the checkpoint of what was gathered. With `intent`, says that r->plan comes next. */
int rollback_save_present(struct rollback *r, bool intent, struct err *e);

/* Adds its failures to the report, which may be NULL. */
int rollback_apply(const struct rollback *r, struct plan *p, json_t *report, struct err *e);
void rollback_name_temporary(char name[32]);

/* The report on a plan that is still to be applied, and what is added to it afterwards. */
json_t *rollback_report(const struct rollback *r, struct plan *p, const struct past *past,
			struct err *e);
void rollback_conclude(const struct rollback *r, json_t *report);

/* Takes back what the change log says that the session did. Returns the report. */
json_t *rollback_by_log(struct rollback *r, struct err *e);
void rollback_recover_by_log(struct worker *w);

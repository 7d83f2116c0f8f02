#include "session/supervisor/modules/checkpoints/staged.h"

#include <event2/event.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "session/config/transport.h"
#include "session/grants/grants.h"
#include "session/overlay/lease.h"
#include "session/overlay/overlay.h"
#include "session/records/lasting.h"
#include "session/records/project.h"
#include "session/records/registry.h"
#include "session/records/store_record.h"
#include "session/supervisor/modules/checkpoints/state.h"
#include "session/supervisor/modules/guard/guarded.h"
#include "session/upkeep/upkeep.h"

enum { WORKSPACE, REPOSITORY, TREES, GRANTS_MAX = 64 << 20 };

static const char *const names[TREES] = { "staged", "repository.git" };

struct staged_tree {
	char *real; /* NULL if the session has no such tree. */
	char *path, *lower;
	struct lease lease;
	struct event *lost;
};

struct staging {
	struct staged_tree trees[TREES];
	char *store;
	json_t *parent; /* The store record of the session that is being forked. */
	int parent_hold;

	/* For the worker that is making a tree. */
	const struct staged_tree *making;
	struct stage_setup order;
};

char *staged_host_path(const struct session *s, const char *path)
{
	for (size_t i = 0; s->checkpoints->staging && i < TREES; i++) {
		const struct staged_tree *t = &s->checkpoints->staging->trees[i];

		if (t->real && paths_within(path, t->real))
			return xasprintf("%s%s", t->path, path + strlen(t->real));
	}
	return xstrdup(path);
}

void staged_set_up(const struct session *s, struct worker_setup *setup)
{
	const struct staging *all = s->checkpoints->staging;

	setup->stage = (struct stage_setup){ .mount.fd = -1, .other_mount.fd = -1 };
	if (all && all->making) {
		free(setup->root);
		setup->root = xstrdup(all->making->path);
		setup->stage = all->order;
	} else if (all) {
		const struct staged_tree *tree = all->trees, *repository = all->trees + REPOSITORY;

		setup->repository = repository->real ? repository->path : NULL;
		setup->stage.lower = tree->lease.mount < 0 ? NULL : tree->lower;
		setup->stage.mount.fd = tree->lease.mount;
		setup->stage.other_mount.fd = repository->lease.mount;
		setup->stage.parent = js_str(all->parent, "key", "");
	}
}

static bool is_shared(const json_t *saved, size_t tree)
{
	return js_bool(json_object_get(saved, "shared"), names[tree]);
}

static void on_done(struct operation *op)
{
	struct checkpoints *c = op->session->checkpoints;

	c->summary = json_incref(op->reply);
	if (operation_failed(op))
		c->error = xstrdup(op->error.text);
	c->staging_now = false;
	op->error = (struct err){ 0 };
	operation_end(op);
}

static void run(struct operation *op)
{
	operation_run(op, on_done);
}

/* Takes label. */
static json_t *await_job(struct session *s, char *label, struct err *e)
{
	struct checkpoints *c = s->checkpoints;
	struct operation *op = operation_new(s, NULL, JOB_STAGE);

	op->job.starting = c->staging_now = true;
	op->job.id = s->fork_at;
	op->job.label = label;
	operation_queue(op, run, false);
	while (c->staging_now)
		helper_pump(c->worker, -1);
	if (c->error)
		err_set(e, 0, "%s", c->error);
	return mem_take(&c->summary);
}

/* Returns whether it is shared, or -1. Each tree has a worker to itself, for the sake of its jail.
 */
static int fill(struct session *s, size_t index, bool may_share, struct err *e)
{
	struct staging *all = s->checkpoints->staging;
	const struct staged_tree *t = &all->trees[index];
	bool from_parent = js_bool(all->parent, index == WORKSPACE ? "staged" : "repository");
	AUTO_FREE char *source =
		from_parent ? xasprintf("%s/../%s/%s", s->path, s->fork_of, names[index])
			    : xstrdup(t->real);
	AUTO_FREE char *source_lower = xasprintf("%s" OVERLAY_LOWER, source);
	AUTO_LEASE struct lease lease = LEASE_NONE;

	if (file_make_dirs(AT_FDCWD, t->path, 0700, e) < 0 ||
	    (may_share && file_make_dirs(AT_FDCWD, t->lower, 0700, e) < 0) ||
	    (is_shared(all->parent, index) && lease_take(&lease, source, all->store, e) < 0))
		return -1;
	all->making = t;
	all->order = (struct stage_setup){
		.source = source,
		.source_lower = lease.mount < 0 ? NULL : source_lower,
		.source_is_real = !from_parent,
		.lower = may_share ? t->lower : NULL,
		.even_small = !strcasecmp(settings_text(s->settings, "checkpoint.share"), "always"),
		.mount.fd = -1,
		.other_mount.fd = lease.mount,
	};
	AUTO_JSON json_t *reply =
		checkpoints_start_worker(s, false, e) < 0 ? NULL : await_job(s, NULL, e);

	checkpoints_stop_worker(s);
	all->making = NULL;
	if (!reply || (!js_bool(reply, "shared") && file_remove_tree(AT_FDCWD, t->lower, e) < 0))
		return -1;
	return may_share && js_bool(reply, "shared");
}

static int make(struct session *s, size_t index, struct err *e)
{
	struct staging *all = s->checkpoints->staging;
	struct staged_tree *t = &all->trees[index];
	const char *wanted = settings_text(s->settings, "checkpoint.share");
	bool served =
		guarded_wanted(s) &&
		strcmp(transport_choose(s->row, s->settings, &(struct err){ 0 }), "served") == 0;
	int shared = fill(s, index, served && strcasecmp(wanted, "never") != 0, e);

	if (shared <= 0)
		return shared;
	if (lease_take(&t->lease, t->path, all->store, e) == 0) {
		store_record_share(s->checkpoints->saved, names[index]);
		return 0;
	}
	session_notice(s, "%s is copied in full, because its files cannot be shared here: %s",
		       t->real, e->text);
	return file_remove_tree(AT_FDCWD, t->path, e) < 0 ? -1 : fill(s, index, false, e);
}

static void on_lost(UNUSED int fd, UNUSED short what, void *arg)
{
	struct session *s = arg;

	err_set(&s->checkpoints->gone, 0, "the server of the shared files has died; try again");
	if (s->box)
		session_abort(s, "the server of its shared files has died; nothing is lost, and "
				 "`bellglass resume` goes on");
}

static int mount_tree(struct session *s, size_t index, bool running, struct err *e)
{
	struct staging *all = s->checkpoints->staging;
	struct staged_tree *t = &all->trees[index];

	if (running && !guarded_wanted(s))
		return err_set(e, 0,
			       "its staged files are shared, which needs the guard; resume it "
			       "without --weaken workspace, or fork it with that option");
	if (t->lease.mount < 0 && lease_take(&t->lease, t->path, all->store, e) < 0)
		return err_wrap(e, "open the staged files of %s", s->name);
	t->lost = event_new(s->loop, t->lease.server, EV_READ, on_lost, s);
	event_add(t->lost, NULL);
	if (running)
		guarded_add_overlay(s, t->path, t->lease.mount);
	return 0;
}

static void plan(struct session *s, const struct project *project)
{
	for (struct mount *m = s->plan.mounts; m < s->plan.mounts + s->plan.mount_count; m++) {
		if (!launch_is_bind(m))
			continue;
		AUTO_FREE char *source = m->source;

		m->source = staged_host_path(s, source);
		/* A repository of which the session has no copy must not change either. */
		if (project->common_dir && paths_within(m->source, project->common_dir) &&
		    strcmp(m->source, source) == 0)
			m->kind = MOUNT_RO;
	}
}

/* An ended parent is kept from being removed or resumed until the fork stands. */
static int find_parent(struct session *s, struct staging *all, struct err *e)
{
	AUTO_JSON json_t *record = registry_find(s->fork_of, e);

	if (!record || !(all->parent = store_record_load(s->fork_of, e)))
		return -1;
	if (js_is(record, "state", "ended") && (all->parent_hold = registry_hold(record, e)) < 0)
		return -1;
	return json_object_set(s->checkpoints->saved, "store",
			       json_object_get(all->parent, "store"));
}

/* The record comes first, so that whatever a crash leaves can be found and removed. */
static int begin(struct session *s, const struct project *project, struct err *e)
{
	struct checkpoints *c = s->checkpoints;

	upkeep_sweep();
	if (s->fork_of && find_parent(s, c->staging, e) < 0)
		return -1;
	if (project->common_dir && !paths_within(project->common_dir, s->workspace))
		js_set_bool(c->saved, "repository", true);
	return lasting_save(s->dir, STORE_RECORD_FILE, c->saved, e);
}

int staged_open(struct session *s, bool running, struct err *e)
{
	struct checkpoints *c = s->checkpoints;
	struct staging *all = c->staging = xcalloc(1, sizeof *all);
	AUTO_PROJECT struct project project = { 0 };
	bool is_new = running && !s->resumed;

	all->parent_hold = -1;
	for (size_t i = 0; i < TREES; i++)
		all->trees[i] = (struct staged_tree){
			.path = xasprintf("%s/%s", s->path, names[i]),
			.lower = xasprintf("%s/%s" OVERLAY_LOWER, s->path, names[i]),
			.lease = LEASE_NONE,
		};
	if (running && !backend_contains(s->row))
		return err_set(e, 0,
			       "--staged cannot be enforced on a row that contains nothing; "
			       "choose another row");
	project_find(s->workspace, &project);
	if ((is_new && begin(s, &project, e) < 0) || !(all->store = store_record_path(c->saved, e)))
		return -1;
	all->trees[WORKSPACE].real = xstrdup(s->workspace);
	if (js_bool(c->saved, "repository") && project.common_dir)
		all->trees[REPOSITORY].real = xstrdup(project.common_dir);
	for (size_t i = 0; i < TREES && all->trees[i].real; i++) {
		if (is_new && make(s, i, e) < 0)
			return err_wrap(e, "stage %s", all->trees[i].real);
		if (is_shared(c->saved, i) && mount_tree(s, i, running, e) < 0)
			return -1;
	}
	if (running)
		plan(s, &project);
	return 0;
}

static int copy_grants(const struct session *s, struct err *e)
{
	AUTO_FREE char *theirs = xasprintf("../%s/" GRANTS_FILE, s->fork_of);
	AUTO_BUF struct buf text = { 0 };

	if (file_read(s->dir, theirs, GRANTS_MAX, &text, e) < 0)
		return e->code == ENOENT ? 0 : -1;
	return file_replace(s->dir, GRANTS_FILE, text.data, text.len, false, e);
}

static int begin_fork(struct session *s, struct err *e)
{
	char *label = s->fork_at < 0 ? xasprintf("fork of %s", s->fork_of)
				     : xasprintf("fork of %s at checkpoint %" PRId64, s->fork_of,
						 s->fork_at);
	AUTO_JSON json_t *reply = await_job(s, label, e);

	fd_drop(&s->checkpoints->staging->parent_hold);
	return !reply || copy_grants(s, e) < 0 ? err_wrap(e, "fork %s", s->fork_of) : 0;
}

int staged_begin(struct session *s, struct err *e)
{
	if (s->fork_of)
		return begin_fork(s, e);
	if (!s->checkpoints->staging->trees[REPOSITORY].real)
		return 0;
	AUTO_JSON json_t *reply = await_job(s, NULL, e);

	return reply ? 0 : -1;
}

void staged_close(struct session *s)
{
	AUTO_FREE struct staging *all = mem_take(&s->checkpoints->staging);

	if (!all)
		return;
	for (struct staged_tree *t = all->trees; t < all->trees + TREES; t++) {
		if (t->lost)
			event_free(t->lost);
		lease_drop(&t->lease);
		free(t->real);
		free(t->path);
		free(t->lower);
	}
	fd_drop(&all->parent_hold);
	json_decref(all->parent);
	free(all->store);
}

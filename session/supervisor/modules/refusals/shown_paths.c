/* Grants of the kind "path": mounted in the running sandbox, or planned for one that starts. */
#include <errno.h>
#include <string.h>

#include "base/mem.h"
#include "base/paths.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/core/journal.h"
#include "session/supervisor/modules/approvals/state.h"
#include "session/supervisor/modules/guard/guarded.h"
#include "session/supervisor/modules/refusals/private.h"

struct live {
	struct session *session;
	char *path;
	struct launch more;
	struct call *call; /* May be NULL. */
};

static bool allows_path(const struct grants *grants, const struct grant *g)
{
	return !strcmp(g->kind, "path") && g->subject &&
	       grants_decide(grants, &(struct query){ .kind = "path", .subject = g->subject })
			       .verdict == VERDICT_ALLOW;
}

static void clear(struct launch *more)
{
	while (more->mount_count)
		launch_unmount(more, more->mount_count - 1);
	free(mem_take(&more->mounts));
}

/* The new mount would lie over these. */
static void hide_again(const struct session *s, struct launch *more)
{
	const struct guarded_tree *t;

	for (const struct mount *m = s->plan.mounts; m < s->plan.mounts + s->plan.mount_count; m++)
		if (m->kind == MOUNT_HIDE)
			launch_hide(more, m->target);
	for (size_t i = 0; (t = guarded_at(s, i)); i++) {
		for (size_t k = 0; k < t->hidden.count; k++) {
			AUTO_FREE char *path = xasprintf("%s/%s", t->root, t->hidden.items[k]);

			launch_hide(more, path);
		}
	}
}

/* The mounts that --ro would give, with those that hide sockets and hidden paths within. */
static int plan_path(struct session *s, const char *path, struct launch *more, struct err *e)
{
	AUTO_PATH_VIEW struct mount_plan v = { 0 };
	AUTO_FREE char *real = NULL;

	path_view_open(s, &v);
	if (path_judge(&v, path, &real, e) != PATH_FIT)
		return -1;
	*more = (struct launch){ .workspace = s->plan.workspace,
				 .home = s->plan.home,
				 .scratch = s->plan.scratch };
	v.plan = more;
	mount_plan_bind(&v, MOUNT_RO, ROLE_USER, real, path);
	hide_again(s, more);
	if (hide_plan(&v, e) == 0)
		return 0;
	clear(more);
	return -1;
}

static void adopt(struct session *s, const struct launch *more)
{
	for (const struct mount *m = more->mounts; m < more->mounts + more->mount_count; m++) {
		launch_mount(&s->plan, m->kind, m->role, m->source, m->target);
		s->plan.mounts[s->plan.mount_count - 1].server = m->server;
	}
}

static void on_mounted(void *arg, const struct err *why)
{
	struct live *l = arg;
	struct session *s = l->session;

	if (!why) {
		adopt(s, &l->more);
		journal_add(s, "show", json_pack("{so}", "path", js_text(l->path)));
		refusals_settle(s, l->path);
	}
	for (size_t i = 0; why && i < s->refusals->shown.count; i++)
		if (!strcmp(s->refusals->shown.items[i], l->path))
			strv_remove(&s->refusals->shown, i);
	if (l->call && why)
		call_fail(l->call, why);
	else if (l->call)
		call_reply(l->call, json_pack("{sb}", "live", true));
	else if (why && why->code != ECANCELED)
		session_notice(s, "%s could not be shown: %s", l->path, why->text);
	clear(&l->more);
	free(l->path);
	free(l);
}

/* Takes the mounts. */
static void mount_now(struct session *s, const char *path, const struct launch *more,
		      struct call *call)
{
	struct live *l = xmemdup(&(struct live){ s, xstrdup(path), *more, call }, sizeof *l);

	strv_add(&s->refusals->shown, path);
	guarded_show(s, &l->more, on_mounted, l);
}

void shown_paths_update(struct session *s)
{
	const struct grants *grants = s->approvals->grants;

	for (const struct grant *g = NULL; (g = grants_next(grants, g));) {
		struct launch more;
		struct err e;

		if (!allows_path(grants, g) || !s->box || !sandbox_can_show(s->box) ||
		    paths_within_any(g->subject, &s->refusals->shown) ||
		    !path_may_be_hidden(&s->plan, g->subject))
			continue;
		if (plan_path(s, g->subject, &more, &e) == 0)
			mount_now(s, g->subject, &more, NULL);
		else if (e.code != ENOENT)
			session_notice(s, "%s could not be shown: %s", g->subject, e.text);
	}
}

static int store(struct session *s, const char *path, enum scope scope, struct err *e)
{
	struct grants *grants = s->approvals->grants;
	struct grant model = { .verdict = VERDICT_ALLOW,
			       .scope = scope,
			       .kind = "path",
			       .subject = path,
			       .origin = "show" };
	struct decision d;

	while ((d = grants_decide(grants, &(struct query){ .kind = "path", .subject = path }))
		       .verdict == VERDICT_DENY)
		if (grants_remove(grants, d.by->id.text, e) < 0)
			return -1;
	control_changed(s, "grants");
	return grants_add(grants, &model, e) ? 0 : -1;
}

static int grant_path(struct session *s, struct call *call, const char *path, enum scope scope,
		      struct err *e)
{
	bool shown = paths_within_any(path, &s->refusals->shown);
	bool live = sandbox_can_show(s->box);
	struct launch more = { 0 };

	if (!backend_contains(s->row))
		return err_set(e, 0, "this row hides nothing");
	if (!live && !shown && scope != SCOPE_ALWAYS)
		return err_set(e, 0,
			       "the %s row cannot be shown this while it runs; add --always, and "
			       "the project's next sessions will have it",
			       backend_name(s->row));
	if (!shown && plan_path(s, path, &more, e) < 0)
		return -1;
	int result = store(s, path, scope, e);

	if (result == 0 && live && !shown) {
		mount_now(s, path, &more, call);
		return 0;
	}
	clear(&more);
	if (result == 0)
		call_reply(call, json_pack("{sb}", "live", shown));
	return result;
}

void shown_paths_op(struct session *s, struct call *call, json_t *args)
{
	AUTO_FREE char *given = js_bytes(json_object_get(args, "path"));
	AUTO_FREE char *path = given && *given == '/' ? paths_tidy(given) : NULL;
	enum scope scope;
	struct err e;

	if (!path)
		call_refuse(call, "`path` must be absolute, with no `..` in it");
	else if (scope_parse(js_str(args, "scope", "session"), &scope, &e) < 0 ||
		 scope == SCOPE_ONCE)
		call_refuse(call, "`scope` must be session or always");
	else if (grant_path(s, call, path, scope, &e) < 0)
		call_fail(call, &e);
}

/* A grant is judged again each time, since what lies at its path may have changed. */
static int prepare(struct session *s, struct err *e)
{
	const struct grants *grants = s->approvals->grants;

	s->refusals = xcalloc(1, sizeof *s->refusals);
	for (const struct grant *g = NULL; (g = grants_next(grants, g));) {
		struct launch more;
		struct err why;

		if (!backend_contains(s->row) || !allows_path(grants, g) ||
		    !path_may_be_hidden(&s->plan, g->subject))
			continue;
		if (plan_path(s, g->subject, &more, &why) == 0) {
			adopt(s, &more);
			clear(&more);
			strv_add(&s->refusals->shown, g->subject);
		} else if (why.code != ENOENT) {
			session_notice(s, "grant %s is not used: %s", g->id.text, why.text);
		}
	}
	if (!s->refusals->shown.count)
		return 0;
	AUTO_PATH_VIEW struct mount_plan v = { 0 };

	path_view_open(s, &v);
	return home_clear_way(&v, e);
}

static void close_module(struct session *s)
{
	if (s->refusals)
		strv_free(&s->refusals->shown);
	free(mem_take(&s->refusals));
}

const struct module shown_paths_module = { .prepare = prepare, .close = close_module };

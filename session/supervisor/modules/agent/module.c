/* The module that plans what the agent sees: its files, its variables and its home. */
#include <errno.h>
#include <string.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/paths.h"
#include "session/config/trust.h"
#include "session/supervisor/modules/agent/container.h"
#include "session/supervisor/modules/agent/copier.h"
#include "session/supervisor/modules/agent/mcp.h"
#include "session/supervisor/modules/agent/private.h"
#include "session/supervisor/modules/mounts/dotfiles.h"

/* Resolves as much of a path as exists. */
static char *resolve_existing(const char *path)
{
	AUTO_FREE char *head = xstrdup(path);

	for (char *slash; (slash = strrchr(head, '/')); *slash = 0) {
		AUTO_FREE char *real = realpath(head, NULL);

		if (real)
			return xasprintf("%s%s", real, path + strlen(head));
	}
	return xstrdup(path);
}

static int find_own(struct mount_plan *v, struct err *e)
{
	for (int kind = 0; kind < PATHS_KINDS; kind++) {
		AUTO_FREE char *dir = paths_of((enum paths_kind)kind, NULL, e);
		AUTO_FREE char *real = dir ? resolve_existing(dir) : NULL;

		if (!real)
			return -1;
		strv_add(&v->own, real);
	}
	if (mount_plan_owns(v, v->plan->workspace))
		return err_set(e, 0, "%s is among bellglass's own files, which no agent may see",
			       v->plan->workspace);

	AUTO_FREE char *homes = paths_make(PATHS_STATE, "homes", e);

	v->homes = homes ? resolve_existing(homes) : NULL;
	return homes ? 0 : -1;
}

/* Found first, because no other path may be chosen by a link that lies in one of these. */
static void find_writable(struct mount_plan *v)
{
	project_find(v->plan->workspace, &v->project);
	strv_add(&v->writable, v->plan->workspace);
	if (v->project.top)
		strv_add(&v->writable, v->project.common_dir);
	for (const struct setting *it = NULL;
	     (it = settings_next(v->session->settings, "sandbox.rw", it));) {
		AUTO_FREE char *real = realpath(it->value, NULL);

		if (real)
			strv_add(&v->writable, real);
	}
}

static int show_chosen(struct mount_plan *v, const struct setting *it, enum mount_kind kind,
		       struct err *e)
{
	AUTO_FREE char *real = mount_plan_resolve(v, it->value, e);

	/* One config file serves many machines and projects, so its paths may be missing. */
	if (!real)
		return e->code == ENOENT && it->source != FROM_OPTION ? 0 : -1;
	if (mount_plan_owns(v, real))
		return err_set(e, 0, "%s is among bellglass's own files, which no agent may see",
			       real);
	if (strcmp(real, "/") == 0)
		return err_set(e, 0, "/ cannot be shown whole; name the directories that you need");
	mount_plan_bind(v, kind, ROLE_USER, real, it->value);
	return 0;
}

static int plan_chosen(struct mount_plan *v, struct err *e)
{
	for (const struct setting *it = NULL;
	     (it = settings_next(v->session->settings, NULL, it));) {
		bool writable = strcmp(it->key, "sandbox.rw") == 0;

		if ((writable || strcmp(it->key, "sandbox.ro") == 0) &&
		    show_chosen(v, it, writable ? MOUNT_RW : MOUNT_RO, e) < 0)
			return err_wrap(e, "%s", it->origin);
	}
	return 0;
}

static int plan_view(struct mount_plan *v, struct err *e)
{
	find_writable(v);
	mount_plan_find_credentials(v);
	if (find_own(v, e) < 0 || rootfs_plan(v, &v->session->setup->image, e) < 0)
		return -1;
	environment_plan(v->session);
	if (system_plan(v, e) < 0 || dotfiles_open(v, e) < 0 || home_plan(v, e) < 0)
		return -1;
	repository_plan(v);
	if (plan_chosen(v, e) < 0 || mcp_plan(v, e) < 0 || copier_plan(v, e) < 0)
		return -1;
	if (git_config_plan(v, e) < 0 || ssh_config_plan(v, e) < 0 || package_config_plan(v, e) < 0)
		return -1;
	toolchain_plan(v);
	home_show(v);
	if (home_keep(v, e) < 0 || pointers_check(v, e) < 0 || hide_plan(v, e) < 0)
		return -1;
	dotfiles_report(v);
	system_yield(v);
	container_environment(v->session);
	return home_clear_way(v, e);
}

static int plan_contained(struct session *s, struct err *e)
{
	struct mount_plan v = { .session = s, .plan = &s->plan, .home = s->plan.home };
	int result = plan_view(&v, e);

	s->setup->dotfiles = v.dotfiles;
	strv_free(&v.environments);
	free(v.homes);
	project_free(&v.project);
	strv_free(&v.writable);
	strv_free(&v.own);
	strv_free(&v.credentials);
	strv_free(&v.programs);
	strv_free(&v.scanned);
	strv_free(&v.covered);
	return result;
}

/* A config file serves every row, so there a key that needs a boundary gets only a notice. */
static int plan_uncontained(struct session *s, struct err *e)
{
	static const char *const unmet[] = { "sandbox.hide",   "sandbox.ro",    "sandbox.image",
					     "mcp.outside",    "container.env", "container.create",
					     "container.start" };

	for (size_t i = 0; i < COUNT(unmet); i++) {
		for (const struct setting *it = NULL;
		     (it = settings_next(s->settings, unmet[i], it));) {
			if (it->source == FROM_OPTION)
				return err_set(
					e, 0,
					"%s cannot be enforced on a row that contains nothing; "
					"choose another row",
					it->origin);
			session_notice(s, "%s: %s has no effect on this row", it->origin, it->key);
		}
	}
	environment_plan(s);
	return 0;
}

static bool has_key(const struct session *s, const char *secret)
{
	AUTO_FREE char *key = xasprintf("secret.%s.env", secret);

	for (const struct setting *it = NULL; (it = settings_next(s->settings, key, it));) {
		const char *planned = strv_getenv(&s->plan.env, it->value);
		const char *value = planned ? planned : getenv(it->value);

		if (value && *value)
			return true;
	}
	return false;
}

/* An agent that knows many providers may reach those for which the user has a key. */
static int allow_providers(struct session *s, struct err *e)
{
	struct settings *settings = s->settings;

	for (const struct setting *it = NULL; (it = settings_next(settings, "secret.*.host", it));)
		if (it->source == FROM_PROFILE && has_key(s, it->subsection) &&
		    settings_add(settings, "egress.allow", it->value, FROM_PROFILE, it->origin, e) <
			    0)
			return -1;
	return 0;
}

static void mention_untrusted(struct session *s)
{
	struct err ignored;
	int state = trust_apply(NULL, s->workspace, &ignored);

	if (state == TRUST_NOT_GIVEN)
		session_notice(s, TRUST_FILE " is ignored; read it, then run `bellglass trust`");
	if (state == TRUST_OUTDATED)
		session_notice(s, TRUST_FILE
			       " has changed, so only its earlier restrictions count; read it, "
			       "then run `bellglass trust` or `bellglass trust --revoke`");
	/* Whoever is sent to that command must hear of both the files that it trusts. */
	bool sent = state == TRUST_NOT_GIVEN || state == TRUST_OUTDATED;

	state = trust_apply_devcontainer(NULL, s->workspace, &ignored);
	if (state == TRUST_OUTDATED || (state == TRUST_NOT_GIVEN && (sent || !s->headless)))
		session_notice(s,
			       "devcontainer.json %s ignored; read it, then run `bellglass trust`",
			       state == TRUST_OUTDATED ? "has changed, so it is" : "is");
}

static int prepare(struct session *s, struct err *e)
{
	AUTO_FREE char *home = paths_home(e);

	s->setup = xcalloc(1, sizeof *s->setup);
	s->setup->image.lock = s->setup->logins_open = -1;
	if (!home)
		return -1;
	s->plan.home = resolve_existing(home);
	if (strcmp(s->plan.home, "/") == 0)
		return err_set(e, 0, "HOME is /; set it to a directory of your own");
	if (paths_within(s->plan.home, s->workspace))
		return err_set(
			e, 0,
			"refusing %s as the workspace: it %s your home directory, with its keys "
			"and logins; start in a project's folder, or name one with -C",
			s->workspace, strcmp(s->plan.home, s->workspace) ? "holds" : "is");
	if (seed_check(s->settings, e) < 0)
		return -1;
	mention_untrusted(s);
	if ((backend_contains(s->row) ? plan_contained(s, e) : plan_uncontained(s, e)) < 0)
		return -1;
	return allow_providers(s, e);
}

static void close_setup(struct session *s)
{
	free(mem_take(&s->git_excludes));
	if (!s->setup)
		return;
	mcp_free(s);
	dotfiles_free(s->setup->dotfiles);
	image_close(&s->setup->image);
	dict_free(&s->setup->logins);
	fd_drop(&s->setup->logins_open);
	json_decref(s->setup->carried);
	strv_free(&s->setup->aliases);
	strv_free(&s->setup->home_at_start);
	free(mem_take(&s->setup));
}

const struct module agent_module = {
	.prepare = prepare,
	.close = close_setup,
};

static int prepare_home(struct session *s, struct err *e)
{
	struct home_helper h = { .session = s, .path = home_source(&s->plan) };

	login_sweep_begin(s);

	bool failed =
		copier_write(s, e) < 0 || mcp_seed(s, e) < 0 || (h.path && seed_write(&h, e) < 0);

	if (h.path && !failed)
		logins_bring_in(&h);
	helper_free(h.helper);
	return failed ? -1 : 0;
}

static int start_home(struct session *s, UNUSED struct err *e)
{
	dotfiles_offer(s->setup->dotfiles);
	left_behind_watch(s);
	return 0;
}

static void finish_home(struct session *s, json_t *summary)
{
	struct home_helper h = { .session = s, .path = home_source(&s->plan) };

	if (h.path)
		logins_send_out(&h, summary);
	login_sweep_end(s);
	left_behind_report(s, summary);
	helper_free(h.helper);
}

/* What needs the placeholders, and must be in place before a row copies files to its guest. */
const struct module home_module = {
	.prepare = prepare_home,
	.start = start_home,
	.finish = finish_home,
};

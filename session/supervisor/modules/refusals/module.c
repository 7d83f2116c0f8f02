/*
 * Programs try many paths that are not there, and watching each open would slow them all. So a
 * hidden path counts as wanted only if a command or an error message names it.
 */
#include <string.h>

#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "base/timer.h"
#include "session/policy/mentions.h"
#include "session/supervisor/modules/approvals/ask.h"
#include "session/supervisor/modules/approvals/state.h"
#include "session/supervisor/modules/refusals/private.h"
#include "session/supervisor/modules/refusals/refusals.h"

/* A command is given REVIEW_MS to make the files that it names. */
enum { REVIEW_MS = 300, NAMED_MAX = 256, REPORTED_MAX = 32, ASKING_MAX = 4 };

static struct wanted *find(const struct wanted_list *list, const char *path, bool or_above)
{
	struct wanted *w;

	LIST_FOREACH (w, list, link)
		if (or_above ? paths_within(path, w->path) : !strcmp(path, w->path))
			break;
	return w;
}

static void wanted_free(struct wanted *w)
{
	if (w->asking)
		ask_withdraw(w->session, w);
	free(w->path);
	free(w);
}

static void on_answer(void *arg, UNUSED const struct ask_answer *answer)
{
	struct wanted *w = arg;

	w->asking = false;
	shown_paths_update(w->session);
}

void refusals_settle(struct session *s, const char *shown)
{
	struct wanted *w;

	LIST_FOREACH (w, &s->refusals->reported, link) {
		if (w->asking && paths_within(w->path, shown)) {
			ask_withdraw(s, w);
			w->asking = false;
		}
	}
}

static bool can_ask(const struct session *s)
{
	const struct wanted *w;
	size_t asking = 0;

	LIST_FOREACH (w, &s->refusals->reported, link)
		asking += w->asking;
	return asking < ASKING_MAX && s->box && sandbox_can_show(s->box);
}

static void offer(struct wanted *w, const struct mount_plan *v, const char *real)
{
	struct session *s = w->session;
	const char *who = *w->by.name ? w->by.name : "a program";
	AUTO_FREE char *flag = path_flag(w->path), *warning = path_warning(v, real);
	bool linked = strcmp(real, w->path) != 0;

	if (!can_ask(s) || s->ending) {
		session_notice(s, "%s named %s, which is hidden; %s would show it%s%s", who,
			       w->path, flag, warning ? ", but " : "", warning ? warning : "");
		return;
	}
	AUTO_FREE char *text = xasprintf("%s cannot see %s; show it read-only?%s%s", who, w->path,
					 linked ? " It is a link to " : "", linked ? real : "");

	w->asking = true;
	ask_user(s, &(struct ask){ .kind = "path",
				   .subject = w->path,
				   .text = text,
				   .warning = warning,
				   .flag = flag,
				   .by = &w->by,
				   .remember = true,
				   .answered = on_answer,
				   .arg = w });
}

/* Returns whether it has been reported, and so is kept. */
static bool judge(struct wanted *w, const struct mount_plan *v)
{
	struct session *s = w->session;
	struct refusals *r = s->refusals;
	AUTO_FREE char *real = NULL, *wide_real = NULL;
	struct err e;

	if (r->reported_count == REPORTED_MAX || find(&r->reported, w->path, true) ||
	    paths_within_any(w->path, &r->shown) || path_is_inside(s, w->path))
		return false;
	enum path_verdict verdict = path_judge(v, w->path, &real, &e);

	if (verdict == PATH_UNFIT)
		return false;
	if (verdict == PATH_FIT) {
		AUTO_FREE char *named = w->path;

		w->path = path_widen(v, named);
		if (path_judge(v, w->path, &wide_real, &e) != PATH_FIT)
			return false;
	}
	w->credentials = verdict == PATH_CREDENTIALS;
	LIST_INSERT_HEAD(&r->reported, w, link);
	r->reported_count++;
	if (wide_real)
		offer(w, v, wide_real);
	else
		session_notice(s, "%s named %s, which %s", *w->by.name ? w->by.name : "a program",
			       w->path,
			       w->credentials ? "stays hidden because it may hold credentials"
					      : "is on a network or FUSE mount that is hidden; "
						"`bellglass show` or --ro would show it");
	return true;
}

static void review(struct session *s)
{
	AUTO_PATH_VIEW struct mount_plan v = { 0 };
	struct refusals *r = s->refusals;

	if (!r || !r->named_count)
		return;
	struct wanted *next = LIST_FIRST(&r->named);

	LIST_INIT(&r->named);
	r->named_count = 0;
	path_view_open(s, &v);
	path_view_avoid_remote(&v);
	for (struct wanted *w; (w = next);) {
		next = LIST_NEXT(w, link);
		if (!judge(w, &v))
			wanted_free(w);
	}
}

static void on_review(UNUSED int fd, UNUSED short what, void *s)
{
	review(s);
}

/* $HOME may be spelled by way of a link, which the plan has too. */
static char *locate(const struct launch *plan, const char *mention, const char *dir)
{
	AUTO_FREE char *path = mentions_absolute(mention, plan->home, dir);
	const struct mount *over = launch_mount_over(plan, path);

	if (over && over->kind == MOUNT_LINK && over->role == ROLE_HOME)
		return xasprintf("%s%s", over->source, path + strlen(over->target));
	return mem_take(&path);
}

/* Such a path is named for the host's sake, and need not be seen. */
static bool in_host_command(const struct session *s, const char *mention)
{
	for (const struct setting *it = NULL;
	     (it = settings_next(s->settings, "host.command", it));)
		if (strstr(it->value, mention))
			return true;
	return false;
}

/* It runs for every command, so it looks at no file. The list keeps the order of the naming. */
static void note(struct session *s, const struct strv *mentions, const char *dir,
		 const struct sandbox_program *by)
{
	struct refusals *r = s->refusals;

	for (size_t i = mentions->count; i-- > 0 && r->review && r->named_count < NAMED_MAX;) {
		AUTO_FREE char *path = locate(&s->plan, mentions->items[i], dir);

		if (!path_may_be_hidden(&s->plan, path) || find(&r->named, path, false) ||
		    in_host_command(s, mentions->items[i]) || !approvals_screen(s->approvals, path))
			continue;
		struct wanted *w = xcalloc(1, sizeof *w);

		*w = (struct wanted){ .session = s, .path = mem_take(&path), .by = *by };
		LIST_INSERT_HEAD(&r->named, w, link);
		r->named_count++;
		if (!evtimer_pending(r->review, NULL))
			timer_start(r->review, REVIEW_MS);
	}
}

static void on_ran(void *session, const struct strv *argv, const char *dir)
{
	AUTO_STRV struct strv mentions = { 0 };
	struct sandbox_program by = { 0 };
	struct session *s = session;

	mentions_in_command(argv, &mentions);
	if (!mentions.count)
		return;
	AUTO_FREE char *command = strv_join(argv, " ");

	text_copy(by.name, sizeof by.name, basename(argv->items[0]));
	text_copy(by.command, sizeof by.command, command);
	note(s, &mentions, dir ? dir : s->workspace, &by);
}

/* Only of what the user has chosen to show: the system and the toolchains should stay as they are.
 */
static void explain_read_only(struct session *s, const char *mention)
{
	AUTO_FREE char *path = locate(&s->plan, mention, s->workspace);
	const struct mount *over = launch_mount_over(&s->plan, path);

	if (!over || over->kind != MOUNT_RO || over->role != ROLE_USER ||
	    strv_has(&s->refusals->read_only, over->target))
		return;
	strv_add(&s->refusals->read_only, over->target);
	session_notice(s, "%s is shown read-only; to let the agent write there, start with --rw",
		       over->target);
}

void refusals_errors(struct session *s, const struct strv *missing, const struct strv *read_only)
{
	if (!s->refusals->review || missing->count > MENTIONS_MAX ||
	    read_only->count > MENTIONS_MAX)
		return;
	note(s, missing, s->workspace, &(struct sandbox_program){ 0 });
	for (size_t i = 0; i < read_only->count; i++)
		explain_read_only(s, read_only->items[i]);
}

/*
 * What to say of a refused call. NULL for the keyring's and userfaultfd, which libraries try as a
 * matter of course, and for those that make namespaces and mounts, which have their own request.
 */
static const char *advice_for(const char *call)
{
	static const struct {
		const char *calls, *advice;
	} table[] = {
		{ " chmod fchmod fchmodat open openat creat ", "no file can be setuid or setgid" },
		{ " mknod mknodat ", "no device can be made" },
		{ " ioctl ", "nothing may type into a terminal" },
		{ " bpf perf_event_open syslog fanotify_init init_module finit_module ",
		  "--row qemu-virtiofs has a kernel of its own, which allows it" },
	};
	AUTO_FREE char *word = xasprintf(" %s ", call);

	for (size_t i = 0; i < COUNT(table); i++)
		if (strstr(table[i].calls, word))
			return table[i].advice;
	return NULL;
}

static void on_refused(void *session, const char *call, const struct sandbox_program *by)
{
	struct session *s = session;

	if (strv_has(&s->refusals->calls, call) || !advice_for(call))
		return;
	strv_add(&s->refusals->calls, call);
	session_notice(s, "%s was refused the system call %s; %s",
		       *by->name ? by->name : "a program", call, advice_for(call));
}

static void on_journalled(struct session *s, const json_t *entry)
{
	const json_t *revoked =
		js_is(entry, "type", "revoke") ? json_object_get(entry, "grants") : NULL;
	AUTO_STRV struct strv argv = { 0 };

	if (!s->refusals || !s->refusals->review)
		return;
	/* A request that was denied can be allowed later, when nobody waits for the answer. */
	if (js_is(entry, "type", "answer") && js_is(entry, "kind", "path"))
		shown_paths_update(s);
	if (js_is(entry, "type", "exec")) {
		js_to_strv(json_object_get(entry, "command"), &argv);
		on_ran(s, &argv, NULL);
	}
	for (size_t i = 0; i < json_array_size(revoked); i++) {
		const char *path = js_str(json_array_get(revoked, i), "rule", "");

		if (strv_has(&s->refusals->shown, path))
			session_notice(s, "%s stays in sight until this session ends", path);
	}
}

static int prepare(struct session *s, UNUSED struct err *e)
{
	if (!backend_contains(s->row))
		return 0;
	s->refusals->review = evtimer_new(s->loop, on_review, s);
	s->hooks.ran = on_ran;
	s->hooks.refused = on_refused;
	return 0;
}

/* After the guard, which is the last to change the plan. */
static int start(struct session *s, UNUSED struct err *e)
{
	on_ran(s, &s->command, NULL);
	return 0;
}

static void finish(struct session *s, json_t *summary)
{
	AUTO_JSON json_t *hidden = json_array();
	const struct wanted *w;

	if (!s->refusals)
		return;
	review(s);
	LIST_FOREACH (w, &s->refusals->reported, link)
		if (!paths_within_any(w->path, &s->refusals->shown))
			json_array_insert_new(hidden, 0,
					      json_pack("{so sb}", "path", js_text(w->path),
							"credentials", w->credentials));
	if (json_array_size(hidden))
		json_object_set(summary, "hidden", hidden);
	if (s->refusals->calls.count)
		json_object_set_new(summary, "calls", js_texts(s->refusals->calls.items));
}

static void free_all(const struct wanted_list *list)
{
	for (struct wanted *w = LIST_FIRST(list), *next; w; w = next) {
		next = LIST_NEXT(w, link);
		wanted_free(w);
	}
}

static void close_module(struct session *s)
{
	struct refusals *r = s->refusals;

	if (!r || !r->review)
		return;
	free_all(&r->named);
	free_all(&r->reported);
	strv_free(&r->calls);
	strv_free(&r->read_only);
	event_free(mem_take(&r->review));
}

static const struct op ops[] = { { "show", shown_paths_op, false }, { 0 } };

const struct module refusals_module = {
	.ops = ops,
	.prepare = prepare,
	.start = start,
	.tasks_gone = review,
	.finish = finish,
	.close = close_module,
	.journalled = on_journalled,
};

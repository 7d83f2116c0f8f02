#include "session/grants/grants.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/file_stamp.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"

enum { GRANTS_VERSION = 1 };

/* Stands for a project's name, which always ends in a hash. */
#define EVERY_PROJECT "every-project"

/* Where the grants of one scope are stored. */
struct grant_file {
	int dir;
	char *name;   /* NULL: nowhere. */
	int64_t last; /* The highest number so far. None is used twice. */
};

struct grants {
	TAILQ_HEAD(, grant) list;
	struct grant_file files[SCOPE_CONFIG + 1];
	struct file_stamp seen; /* The project's file, as last read. */
	bool never_waits;
};

static const char *const scopes[] = { "once", "session", "always", "config" };

const char *scope_name(enum scope scope)
{
	return scopes[scope];
}

int scope_parse(const char *name, enum scope *out, struct err *e)
{
	for (*out = SCOPE_ONCE; *out < SCOPE_CONFIG; (*out)++)
		if (!strcmp(name, scopes[*out]))
			return 0;
	return err_set(e, 0, "the scope must be once, session or always, not '%s'", name);
}

static struct grant *insert(struct grants *g, const struct grant *model)
{
	struct grant *grant = xmemdup(model, sizeof *model);

	grant->kind = xstrdup(model->kind);
	grant->subject = model->subject ? xstrdup(model->subject) : NULL;
	grant->origin = xstrdup(model->origin);
	TAILQ_INSERT_TAIL(&g->list, grant, link);
	return grant;
}

static void discard(struct grants *g, struct grant *grant)
{
	TAILQ_REMOVE(&g->list, grant, link);
	free((char *)grant->kind);
	free((char *)grant->subject);
	free((char *)grant->origin);
	free(grant);
}

static bool discard_if(struct grants *g, bool (*test)(const struct grant *, const struct grant *),
		       const struct grant *like)
{
	bool any = false;

	for (struct grant *grant = TAILQ_FIRST(&g->list), *next; grant; grant = next) {
		next = TAILQ_NEXT(grant, link);
		if (test(grant, like)) {
			discard(g, grant);
			any = true;
		}
	}
	return any;
}

static bool same_scope(const struct grant *a, const struct grant *b)
{
	return a->scope == b->scope;
}

static bool same_id(const struct grant *a, const struct grant *b)
{
	return !strcmp(a->id.text, b->id.text);
}

static bool ends_by(const struct grant *a, const struct grant *b)
{
	return a->expires && a->expires <= b->expires;
}

static bool is_about(const struct grant *grant, const char *kind, const char *subject)
{
	return !strcmp(grant->kind, kind) &&
	       !strcmp(grant->subject ? grant->subject : "", subject ? subject : "");
}

bool grant_same_target(const struct grant *a, const struct grant *b)
{
	return is_about(a, b->kind, b->subject) &&
	       !strcmp(rule_show(&a->rule).text, rule_show(&b->rule).text);
}

static bool is_superseded(const struct grant *old, const struct grant *by)
{
	return by->scope != SCOPE_CONFIG && same_scope(old, by) && grant_same_target(old, by);
}

json_t *grant_describe(const struct grant *grant)
{
	json_t *out = json_object();
	bool ruled = *grant->rule.host;

	js_set_text(out, "id", grant->id.text);
	js_set_text(out, "verdict", grant->verdict == VERDICT_ALLOW ? "allow" : "deny");
	js_set_text(out, "kind", grant->kind);
	js_set_text(out, "rule", ruled ? rule_show(&grant->rule).text : grant->subject);
	js_set_text(out, "secret", ruled ? grant->subject : NULL);
	js_set_text(out, "scope", scopes[grant->scope]);
	js_set_text(out, "origin", grant->origin);
	js_set_text(out, "expires", grant->expires ? clock_stamp(grant->expires).text : NULL);
	if (grant->verdict == VERDICT_QUIET)
		js_set_bool(out, "quiet", true);
	return out;
}

json_t *grants_describe(const struct grants *g)
{
	json_t *list = json_array();
	const struct grant *grant;

	TAILQ_FOREACH (grant, &g->list, link)
		json_array_append_new(list, grant_describe(grant));
	return list;
}

char *grant_cite(const struct grant *grant)
{
	return xasprintf("%s (%s)",
			 *grant->rule.host ? rule_show(&grant->rule).text : grant->subject,
			 grant->origin);
}

static int read_grant(struct grants *g, const json_t *stored, enum scope scope, struct err *e)
{
	const char *expires = js_str(stored, "expires", NULL);
	AUTO_FREE char *rule = js_bytes(json_object_get(stored, "rule"));
	struct grant model = {
		.verdict = js_is(stored, "verdict", "allow") ? VERDICT_ALLOW : VERDICT_DENY,
		.scope = scope,
		.kind = js_str(stored, "kind", ""),
		.subject = js_str(stored, "secret", NULL),
		.origin = js_str(stored, "origin", "stored"),
		.expires = expires ? clock_parse(expires) : 0,
	};

	text_copy(model.id.text, sizeof model.id.text, js_str(stored, "id", ""));
	if (!rule || !*model.kind || *model.id.text != *scopes[scope] || model.expires < 0)
		return err_set(e, 0, "a grant is incomplete");
	if (!model.subject && strcmp(model.kind, "net") != 0)
		model.subject = rule;
	else if (rule_parse(rule, &model.rule, e) < 0)
		return -1;
	insert(g, &model);
	return 0;
}

static int read_grants(struct grants *g, const json_t *file, enum scope scope, struct err *e)
{
	const json_t *list = json_object_get(file, "grants");

	if (file && !json_is_array(list))
		return err_set(e, 0, "the list of grants is missing");
	for (size_t i = 0; i < json_array_size(list); i++)
		if (read_grant(g, json_array_get(list, i), scope, e) < 0)
			return -1;
	return 0;
}

/* On failure the grants that were in force stay so. */
static int load(struct grants *g, enum scope scope, struct err *e)
{
	struct grant_file *stored = &g->files[scope];
	struct grants fresh = { .list = TAILQ_HEAD_INITIALIZER(fresh.list) };
	const struct grant like = { .scope = scope };

	if (!stored->name)
		return 0;
	AUTO_JSON json_t *file = js_load(stored->dir, stored->name, GRANTS_VERSION, e);
	if (!file && e->code != ENOENT)
		return err_wrap(e, "read the stored grants");
	if (read_grants(&fresh, file, scope, e) < 0) {
		discard_if(&fresh, same_scope, &like);
		err_wrap(e, "%s is damaged", stored->name);
		return err_hint(e, "mend it, or remove it to be asked again");
	}
	discard_if(g, same_scope, &like);
	TAILQ_CONCAT(&g->list, &fresh.list, link);
	stored->last = js_int(file, "last", stored->last);
	return 0;
}

static int save(const struct grants *g, enum scope scope, struct err *e)
{
	const struct grant_file *stored = &g->files[scope];
	const struct grant *grant;

	if (!stored->name)
		return 0;
	AUTO_JSON json_t *file = json_pack("{sisIs[]}", "version", GRANTS_VERSION, "last",
					   (json_int_t)stored->last, "grants");
	TAILQ_FOREACH (grant, &g->list, link)
		if (grant->scope == scope)
			json_array_append_new(json_object_get(file, "grants"),
					      grant_describe(grant));
	return js_save(stored->dir, stored->name, file, scope == SCOPE_ALWAYS, e);
}

/* Other sessions of the project write the same file, so a change starts from what is there now. */
static int begin_change(struct grants *g, enum scope scope, int *lock, struct err *e)
{
	if (scope != SCOPE_ALWAYS)
		return 0;
	AUTO_FREE char *dir = paths_make(PATHS_STATE, "grants", e);
	AUTO_FREE char *path = dir ? xasprintf("%s/lock", dir) : NULL;
	*lock = path ? file_lock(AT_FDCWD, path, g->never_waits ? LOCK_EX | LOCK_NB : LOCK_EX, e)
		     : -1;
	return *lock < 0 ? -1 : load(g, scope, e);
}

static int end_change(struct grants *g, enum scope scope, struct err *e)
{
	struct err ignored;

	/* A session's file is only for resuming, so a full disk need not block an answer. */
	if (save(g, scope, e) == 0 || scope != SCOPE_ALWAYS)
		return 0;
	load(g, scope, &ignored);
	return -1;
}

const struct grant *grants_add(struct grants *g, const struct grant *model, struct err *e)
{
	AUTO_FD int lock = -1;

	if (begin_change(g, model->scope, &lock, e) < 0)
		return NULL;
	discard_if(g, is_superseded, model);
	struct grant *grant = insert(g, model);
	snprintf(grant->id.text, sizeof grant->id.text, "%c%lld", *scopes[grant->scope],
		 (long long)++g->files[grant->scope].last);
	return end_change(g, grant->scope, e) < 0 ? NULL : grant;
}

int grants_configure(struct grants *g, struct grant model, const char *rule, struct err *e)
{
	model.scope = SCOPE_CONFIG;
	return rule_parse(rule, &model.rule, e) < 0 || !grants_add(g, &model, e) ? -1 : 0;
}

static struct grants *open_stored(const char *project, int session_dir, struct err *e);

static const struct grant *find_like(const struct grants *g, const struct grant *like)
{
	const struct grant *grant;

	TAILQ_FOREACH (grant, &g->list, link)
		if (grant->scope == SCOPE_ALWAYS && grant_same_target(grant, like))
			break;
	return grant;
}

int grants_set_everywhere(const struct grants *g, const struct grant *model, bool wanted,
			  struct err *e)
{
	AUTO_GRANTS struct grants *all = open_stored(EVERY_PROJECT, -1, e);
	AUTO_FD int lock = -1;

	if (!all)
		return -1;
	all->never_waits = g->never_waits;
	if (wanted)
		return grants_add(all, model, e) ? 0 : -1;
	if (!find_like(all, model))
		return 0;
	if (begin_change(all, SCOPE_ALWAYS, &lock, e) < 0)
		return -1;
	discard_if(all, grant_same_target, model);
	return end_change(all, SCOPE_ALWAYS, e);
}

int grants_remove(struct grants *g, const char *id, struct err *e)
{
	const struct grant *found = grants_find(g, id);
	AUTO_FD int lock = -1;

	if (!found)
		return err_set(e, 0, "there is no grant %s; `bellglass grants` lists them", id);
	if (found->scope >= SCOPE_ALWAYS && found->verdict == VERDICT_ALLOW &&
	    grants_set_everywhere(g, found, false, e) < 0)
		return -1;
	const struct grant like = { .id = found->id, .scope = found->scope };
	if (begin_change(g, like.scope, &lock, e) < 0)
		return -1;
	discard_if(g, same_id, &like);
	return end_change(g, like.scope, e);
}

static bool expire(struct grants *g)
{
	const struct grant now = { .expires = clock_wall_ms() };

	return discard_if(g, ends_by, &now);
}

bool grants_refresh(struct grants *g)
{
	struct err ignored;
	bool reread = file_stamp_update(&g->seen, g->files[SCOPE_ALWAYS].name) &&
		      load(g, SCOPE_ALWAYS, &ignored) == 0;

	return expire(g) || reread;
}

int64_t grants_next_expiry(const struct grants *g)
{
	const struct grant *grant;
	int64_t soonest = 0;

	TAILQ_FOREACH (grant, &g->list, link)
		if (grant->expires && (!soonest || grant->expires < soonest))
			soonest = grant->expires;
	return soonest;
}

static struct grants *open_stored(const char *project, int session_dir, struct err *e)
{
	AUTO_GRANTS struct grants *g = xcalloc(1, sizeof *g);
	AUTO_FREE char *below = xasprintf("grants/%s.json", project);

	TAILQ_INIT(&g->list);
	if (session_dir >= 0)
		g->files[SCOPE_SESSION] =
			(struct grant_file){ session_dir, xstrdup(GRANTS_FILE), 0 };
	g->files[SCOPE_ALWAYS] =
		(struct grant_file){ AT_FDCWD, paths_of(PATHS_STATE, below, e), 0 };
	if (!g->files[SCOPE_ALWAYS].name)
		return NULL;
	file_stamp_update(&g->seen, g->files[SCOPE_ALWAYS].name);
	if (load(g, SCOPE_ALWAYS, e) < 0 || load(g, SCOPE_SESSION, e) < 0)
		return NULL;
	expire(g);
	return mem_take(&g);
}

struct grants *grants_open(const char *project, int session_dir, struct err *e)
{
	AUTO_GRANTS struct grants *g = open_stored(project, session_dir, e);
	AUTO_GRANTS struct grants *all = g ? open_stored(EVERY_PROJECT, -1, e) : NULL;

	if (!all)
		return NULL;
	for (const struct grant *grant = NULL; (grant = grants_next(all, grant));) {
		struct grant model = *grant;

		model.scope = SCOPE_CONFIG;
		model.origin = "every project";
		if (!find_like(g, grant) && !grants_add(g, &model, e))
			return NULL;
	}
	return mem_take(&g);
}

void grants_never_wait(struct grants *g)
{
	g->never_waits = true;
}

void grants_free(struct grants *g)
{
	if (!g)
		return;
	for (enum scope scope = SCOPE_ONCE; scope <= SCOPE_CONFIG; scope++) {
		discard_if(g, same_scope, &(struct grant){ .scope = scope });
		free(g->files[scope].name);
	}
	free(g);
}

const struct grant *grants_next(const struct grants *g, const struct grant *previous)
{
	return previous ? TAILQ_NEXT(previous, link) : TAILQ_FIRST(&g->list);
}

const struct grant *grants_find(const struct grants *g, const char *id)
{
	const struct grant *grant;

	TAILQ_FOREACH (grant, &g->list, link)
		if (!strcmp(grant->id.text, id))
			break;
	return grant;
}

static bool applies(const struct grant *grant, const struct query *q)
{
	const struct target *t = &q->target;
	bool denying = grant->verdict != VERDICT_ALLOW;

	if (!is_about(grant, q->kind, q->subject))
		return false;
	if (!*grant->rule.host || !t->host)
		return !*grant->rule.host;
	return rule_covers_port(&grant->rule, t->port) &&
	       rule_names_host(&grant->rule, t, denying) &&
	       (!t->method || rule_covers_request(&grant->rule, t, denying));
}

struct decision grants_decide(const struct grants *g, const struct query *q)
{
	const struct grant *whole[VERDICT_QUIET + 1] = { 0 }, *part[VERDICT_QUIET + 1] = { 0 };
	const struct grant *grant;

	TAILQ_FOREACH (grant, &g->list, link) {
		if (!applies(grant, q))
			continue;
		bool open = !q->target.method && rule_is_narrow(&grant->rule);
		const struct grant **best = &(open ? part : whole)[grant->verdict];
		/* A grant for one use is kept for when nothing else will do. */
		if (!*best || (*best)->scope == SCOPE_ONCE)
			*best = grant;
	}
	if (whole[VERDICT_DENY])
		return (struct decision){ VERDICT_DENY, whole[VERDICT_DENY], false };
	if (whole[VERDICT_ALLOW])
		return (struct decision){ VERDICT_ALLOW, whole[VERDICT_ALLOW], part[VERDICT_DENY] };
	if (part[VERDICT_ALLOW])
		return (struct decision){ VERDICT_ALLOW, part[VERDICT_ALLOW], true };
	if (whole[VERDICT_QUIET])
		return (struct decision){ VERDICT_QUIET, whole[VERDICT_QUIET], false };
	return (struct decision){ VERDICT_ASK, NULL, part[VERDICT_DENY] };
}

#include "session/supervisor/modules/checkpoints/git_state.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/records/project.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/core/journal.h"
#include "session/supervisor/modules/checkpoints/state.h"

#define GIT_FILE "git.json"

enum { VERSION = 1, JOURNALLED_MAX = 10000, TEXT_MAX = 256, EXCLUDES_MAX = 256 << 10 };

static char *below(const char *path, const char *dir)
{
	return xstrdup(path + strlen(dir) + (path[strlen(dir)] == '/'));
}

/* The plan shows borrowed objects only if the user set that up, and so the worker may read them. */
static void find_alternates(const struct session *s, struct strv *out)
{
	const struct launch *plan = &s->plan;

	for (const struct mount *m = plan->mounts; m < plan->mounts + plan->mount_count; m++)
		if (m->kind == MOUNT_RO && text_ends(m->source, "/objects"))
			strv_add(out, m->source);
}

static char *read_excludes(const struct session *s)
{
	AUTO_BUF struct buf text = { 0 };

	if (!s->git_excludes ||
	    file_read(AT_FDCWD, s->git_excludes, EXCLUDES_MAX, &text, &(struct err){ 0 }) < 0)
		return NULL;
	return buf_take(&text);
}

static void save(struct session *s)
{
	struct err e = { 0 };

	if (js_save(s->dir, GIT_FILE, s->git->start, false, &e) < 0)
		session_notice(s, "the repository's branches were not recorded: %s", e.text);
}

/* A fork's refs may be the work of its parent's agent, so it has the parent's start. */
static void load(struct session *s)
{
	AUTO_FREE char *path =
		s->fork_of ? xasprintf("../%s/" GIT_FILE, s->fork_of) : xstrdup(GIT_FILE);
	struct err e = { 0 };

	s->git->start = js_load(s->dir, path, VERSION, &e);
	if (!s->git->start && e.code != ENOENT)
		session_notice(s, "new commits cannot be told from old ones: %s", e.text);
	if (s->git->start && s->fork_of)
		save(s);
}

void git_state_open(struct session *s, struct git_place *place)
{
	struct git_state *g = s->git = xcalloc(1, sizeof *g);
	AUTO_PROJECT struct project p = { 0 };

	load(s);
	if (g->start)
		js_to_strv(json_object_get(g->start, "alternates"), &place->alternates);
	else
		find_alternates(s, &place->alternates);
	place->excludes =
		g->start ? js_bytes(json_object_get(g->start, "excludes")) : read_excludes(s);
	project_find(s->workspace, &p);
	if (!p.top || paths_within(p.common_dir, s->workspace))
		return;
	place->common = xstrdup(p.common_dir);
	place->worktree = below(p.git_dir, p.common_dir);
	place->prefix = below(s->workspace, p.top);
}

/* Once any sandbox has run, the refs may be the agent's. */
static bool may_record(const struct session *s)
{
	return s->checkpoints->setup.watch && !s->resumed && !s->fork_of && !s->agent &&
	       !s->git->started && !s->git->start;
}

/* The worker reads them before it does anything else. */
int git_state_await(struct session *s, UNUSED struct err *e)
{
	while (s->checkpoints->opening && may_record(s))
		helper_pump(s->checkpoints->worker, -1);
	s->git->started = true;
	return 0;
}

void git_state_update(struct session *s, struct git_place *place)
{
	struct git_state *g = s->git;

	free(g->start_text);
	place->start = g->start_text = g->start ? json_dumps(g->start, JSON_COMPACT) : NULL;
	place->record = may_record(s);
}

void git_state_close(struct session *s, struct git_place *place)
{
	struct git_state *g = s->git;

	if (!g)
		return;
	free(place->common);
	free(place->worktree);
	free(place->prefix);
	free(place->excludes);
	strv_free(&place->alternates);
	json_decref(g->start);
	json_decref(g->topic);
	free(g->start_text);
	dict_free(&g->commits);
	free(mem_take(&s->git));
}

void git_state_started(struct session *s, const char *json)
{
	struct checkpoints *c = s->checkpoints;

	if (!may_record(s) || !(s->git->start = json_loads(json, 0, NULL)))
		return;
	js_set_int(s->git->start, "version", VERSION);
	json_object_set_new(s->git->start, "alternates", js_texts(c->setup.git.alternates.items));
	if (c->setup.git.excludes)
		js_set_text(s->git->start, "excludes", c->setup.git.excludes);
	save(s);
}

static json_t *brief(const json_t *object, const char *key)
{
	AUTO_FREE char *bytes = js_bytes(json_object_get(object, key));

	return js_textn(bytes ? bytes : "", bytes ? strnlen(bytes, TEXT_MAX) : 0);
}

/* A resumed session begins with the commits that it has journalled before. */
static void journal_commits(struct session *s, const json_t *topic, bool first)
{
	struct dict *seen = &s->git->commits;
	const json_t *commits = json_object_get(topic, "commits");

	for (size_t i = json_array_size(commits); i-- && seen->count < JOURNALLED_MAX;) {
		const json_t *c = json_array_get(commits, i);
		AUTO_JSON json_t *id = brief(c, "id");

		if (!dict_add(seen, json_string_value(id))->number++ && !first)
			journal_add(s, "commit",
				    json_pack("{sO so so}", "id", id, "subject",
					      brief(c, "subject"), "author", brief(c, "author")));
	}
}

static bool is_detached(const json_t *topic)
{
	return json_object_get(topic, "head") && !json_object_get(topic, "branch");
}

static bool has_switched(const json_t *old, const json_t *new)
{
	return strcmp(js_str(old, "branch", ""), js_str(new, "branch", "")) != 0 ||
	       is_detached(old) != is_detached(new);
}

void git_state_changed(struct session *s, const char *json)
{
	struct git_state *g = s->git;
	AUTO_JSON json_t *old = g->topic;

	g->topic = json_loads(json, 0, NULL);
	control_changed(s, "git");
	if (!s->checkpoints->setup.watch)
		return;
	if (has_switched(old, g->topic))
		journal_add(s, "branch",
			    json_pack("{so so}", "branch", brief(g->topic, "branch"), "head",
				      brief(g->topic, "head")));
	journal_commits(s, g->topic, !old);
}

json_t *git_state_describe(struct session *s)
{
	json_t *topic = s->git->topic;

	return topic ? json_incref(topic) : json_pack("{s[] si}", "commits", "commit_count", 0);
}

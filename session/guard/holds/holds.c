#include "session/guard/holds/holds.h"

#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/guard/holds/hold_judge.h"
#include "session/guard/holds/hold_request.h"
#include "session/guard/holds/hold_saves.h"
#include "session/policy/hold_files.h"

enum { BLOCK = 4096, PEEK_MAX = 256 << 10 };

struct holds {
	const struct guard_context *context;
	struct hold_host host;
	struct hold_index index;
	struct hold_judgement judged; /* The change that is being made. */
	json_t *requests;             /* By id: "open", "allowed", "denied" or "unanswered". */
	json_t *growing;              /* By path: the request about a file that is not whole yet. */
	json_t *saves;
	char *refusal; /* The last that was told. */
	bool started;
};

struct holds *holds_new(const struct guard_context *c, UNUSED struct err *e)
{
	const json_t *config = json_object_get(c->config, "holds");
	struct holds *h = xcalloc(1, sizeof *h);

	*h = (struct holds){ .context = c,
			     .requests = json_object(),
			     .growing = json_object(),
			     .saves = json_object() };
	hold_host_open(&h->host, c);
	hold_index_open(&h->index, &h->host);
	json_object_update(h->index.known, json_object_get(config, "known"));
	json_object_update(h->requests, json_object_get(config, "answers"));
	return h;
}

void holds_free(struct holds *h)
{
	if (!h)
		return;
	hold_judgement_free(&h->judged);
	hold_index_close(&h->index);
	hold_host_close(&h->host);
	json_decref(h->requests);
	json_decref(h->growing);
	json_decref(h->saves);
	free(h->refusal);
	free(h);
}

void holds_receive(struct holds *h, const json_t *message)
{
	const json_t *digest;
	size_t i;

	if (js_is(message, "event", "file")) {
		hold_host_learn(&h->host, message);
		hold_index_mark_all(&h->index);
		hold_index_refresh(&h->index, NULL);
		hold_host_ask(&h->host);
	} else {
		js_set_text(h->requests, js_str(message, "id", ""), js_str(message, "answer", ""));
		json_array_foreach (json_object_get(message, "findings"), i, digest)
			json_object_set_new(h->index.known, json_string_value(digest), json_null());
	}
	context_retry(h->context);
}

void holds_meet(struct holds *h, const char *path, UNUSED unsigned char type)
{
	const char *name = paths_last(path);

	/* The supervisor's answers should be here before the first write is. */
	if (!h->started) {
		h->started = true;
		hold_index_refresh(&h->index, NULL);
		hold_host_ask(&h->host);
	}
	if (strcasecmp(name, ".git") == 0 || strcasecmp(name, "HEAD") == 0) {
		AUTO_FREE char *site = hold_index_site_of(&h->index, path);

		hold_index_mark(&h->index, site);
	}
}

static bool is_back_pointer(const char *key)
{
	return strcmp(paths_last(key), "gitdir") == 0 &&
	       fnmatch("?(*/)worktrees/+([!/])/gitdir", key, FNM_EXTMATCH) == 0;
}

static bool is_covered(const struct file_ref *file, const struct hold_coverage *coverage)
{
	const char *name = paths_last(coverage->key);

	if (coverage->here & WATCH_FILE || !strcmp(name, ".git") || !strcmp(name, "commondir") ||
	    is_back_pointer(coverage->key))
		return true;
	return coverage->above & WATCH_BELOW &&
	       !hold_files_is_note(paths_last(file->path), !(coverage->parent & WATCH_BELOW));
}

bool holds_cover(struct holds *h, const struct file_ref *file)
{
	hold_index_refresh(&h->index, file);

	struct hold_coverage coverage = hold_index_coverage(&h->index, file);

	if (!is_covered(file, &coverage))
		return false;
	/* The host may replace it before any scan has seen it. */
	if (S_ISREG(file->st.st_mode) && file->st.st_size)
		hold_recent_add_file(&h->index.recent, hold_lookup_version(&file->st).key, false,
				     false);
	return true;
}

static int refuse(struct holds *h, const struct file_change *change, int code, const char *why)
{
	const char *path = change->at.path ? change->at.path : "a file";
	AUTO_FREE char *refusal = xasprintf("%s: %s", path, why);

	if (h->refusal && strcmp(h->refusal, refusal) == 0)
		return code;
	free(h->refusal);
	h->refusal = mem_take(&refusal);
	context_send(h->context, "holds",
		     json_pack("{ss so so}", "event", "refused", "path", js_text(path), "why",
			       js_text(why)));
	return code;
}

static bool read_content(const struct file_change *change, size_t max, struct buf *out)
{
	size_t size = (size_t)change->size;

	if (size > max || pread(change->content, buf_reserve(out, size), size, 0) != change->size)
		return false;
	buf_resize(out, size);
	return true;
}

/* Whether git is making a worktree that would look as if it were beside the project, and not be. */
static bool strands_worktree(struct holds *h, const struct file_change *change)
{
	const struct hold_host *host = &h->host;
	AUTO_BUF struct buf text = { 0 };
	struct hold_lookup l;

	if (!read_content(change, PATH_MAX, &text))
		return false;

	AUTO_FREE char *dir = hold_index_site_of(&h->index, change->at.path);
	AUTO_FREE char *path = hold_host_expand("", "", dir, text_trim(text.data));

	hold_lookup_begin(&l, &h->host, NULL);

	AUTO_HOLD_FILE struct hold_file tree = hold_lookup_find(&l, path ? path : dir, NULL);
	bool in_home = paths_within(tree.path, host->home);
	bool hidden = in_home && text_starts(tree.path + strlen(host->home), "/.");
	bool beside = strcmp(host->beside, "/") != 0 && strcmp(host->beside, host->home) != 0 &&
		      paths_within(tree.path, host->beside);

	hold_lookup_end(&l);
	return !paths_within_any(tree.path, &host->writable) && (beside || (in_home && !hidden));
}

static bool is_foreign(const struct hold_coverage *coverage, bool moves)
{
	return (coverage->here | coverage->above) & WATCH_FOREIGN ||
	       (moves && coverage->here & WATCH_ABOVE_FOREIGN);
}

/* Git needs less leave than a scan does, and what no scan has seen would go unguarded. */
static bool blinds(const struct file_change *change, const struct hold_coverage *coverage)
{
	mode_t lost = change->at.st.st_mode & ~change->mode;

	if (change->kind != CHANGE_MODE)
		return false;
	if (S_ISDIR(change->at.st.st_mode))
		return lost & (S_IRUSR | S_IXUSR) &&
		       (coverage->here || coverage->above & WATCH_BELOW);
	return lost & S_IRUSR && coverage->here & WATCH_FILE;
}

static bool rewrites(const struct file_change *change)
{
	return change->kind == CHANGE_WRITE || change->kind == CHANGE_RESIZE ||
	       change->kind == CHANGE_REPLACE || change->kind == CHANGE_METADATA;
}

/* The refusals that no approval lifts. Sets *covered as holds_cover would. */
static int check_limits(struct holds *h, const struct file_change *change, bool *covered)
{
	bool moves = change->kind == CHANGE_RENAME || change->kind == CHANGE_EXCHANGE;
	struct hold_coverage from = { 0 };

	if (moves || change->kind == CHANGE_LINK)
		from = hold_index_coverage(&h->index, &change->from);

	struct hold_coverage at = hold_index_coverage(&h->index, &change->at);
	bool back_pointer = change->kind == CHANGE_REPLACE && is_back_pointer(at.key);

	*covered = is_covered(&change->at, &at);
	if (is_foreign(&at, moves) || is_foreign(&from, moves))
		return refuse(h, change, EROFS,
			      "it would change a working tree outside the workspace");
	if (blinds(change, &at))
		return refuse(h, change, EPERM, "what git runs must stay readable");
	if (!*covered && rewrites(change) && hold_recent_has_file(&h->index.recent, &change->at.st))
		return refuse(h, change, ETXTBSY,
			      "git on the host may still be reading it; change a copy");
	if ((at.parent | from.parent) & WATCH_BESIDE &&
	    hold_saves_disturbs(&h->index, h->saves, change))
		return refuse(h, change, EPERM, "the host may be saving git's config through it");
	if (back_pointer && strands_worktree(h, change))
		return refuse(h, change, EACCES,
			      "a worktree outside the workspace would never reach you; make it "
			      "inside, or give its directory with --rw");
	return GUARD_GO;
}

/*
 * A shell does not notice that close failed, so a write is judged as if it were the last, unless
 * there is a sign that more will follow. The whole file is judged in any case.
 */
static bool expects_more(struct holds *h, const struct file_change *change)
{
	const char *id = change->at.path ? js_str(h->growing, change->at.path, "") : "";
	AUTO_BUF struct buf start = { 0 };
	const char *text;
	json_t *unused;

	if (change->size % BLOCK == 0 || js_is(h->requests, id, "allowed"))
		return true;
	if (!read_content(change, PEEK_MAX, &start))
		return false;
	json_object_foreach (h->index.texts, text, unused)
		if (strlen(start.data) == start.len && text_starts(text, start.data))
			return true;
	return false;
}

static int ask(struct holds *h, const struct file_change *change)
{
	struct err e;
	AUTO_JSON json_t *request =
		hold_request_make(&h->index, change, h->judged.folding, h->judged.findings, &e);

	if (!request)
		return refuse(h, change, EACCES, e.text);

	const char *id = js_str(request, "id", "");

	if (js_is(h->requests, id, "denied"))
		return EACCES;
	if (js_is(h->requests, id, "unanswered")) {
		json_object_del(h->requests, id);
		return EACCES;
	}
	if (change->partial && change->at.path)
		json_object_set_new_nocheck(h->growing, change->at.path, json_string(id));
	if (!js_is(h->requests, id, "open")) {
		js_set_text(h->requests, id, "open");
		context_send(h->context, "holds", json_incref(request));
	}
	return GUARD_WAIT;
}

static int judge(struct holds *h, const struct file_change *change)
{
	const struct hold_judgement *j = &h->judged;
	bool moves = change->kind == CHANGE_RENAME || change->kind == CHANGE_EXCHANGE;
	bool arms = change->kind == CHANGE_MODE ? change->mode & ~change->at.st.st_mode & 0111
						: change->kind != CHANGE_REMOVE;

	hold_judge(&h->index, change, &h->judged);
	if (hold_host_ask(&h->host))
		return GUARD_WAIT;
	if (j->blind && arms) {
		AUTO_FREE char *why = xasprintf(
			"git may run what %.300s leads to, which is unreadable or too large",
			j->blind);

		return refuse(h, change, EACCES, why);
	}
	/* The host would rename whatever then has the path of its lock file. */
	if (j->locked && moves &&
	    (S_ISDIR(change->from.st.st_mode) || S_ISDIR(change->at.st.st_mode)))
		return refuse(h, change, EBUSY,
			      "a repository there has a lock file for its config");
	return json_object_size(j->findings) ? ask(h, change) : GUARD_GO;
}

static void catch_up(struct holds *h, const struct file_change *change)
{
	enum change_kind kind = change->kind;
	bool frequent = kind == CHANGE_WRITE || kind == CHANGE_METADATA;

	/* An open file that the host has renamed could be anywhere. */
	if (!change->at.path && change->at.st.st_nlink)
		hold_index_verify(&h->index, NULL);
	if (kind == CHANGE_RENAME || kind == CHANGE_EXCHANGE || kind == CHANGE_LINK)
		hold_index_refresh(&h->index, &change->from);
	hold_index_refresh(&h->index, frequent ? NULL : &change->at);
}

int holds_begin(struct holds *h, const struct file_change *change)
{
	bool covered;

	hold_judgement_free(&h->judged);
	catch_up(h, change);
	if (hold_host_ask(&h->host))
		return GUARD_WAIT;

	int verdict = check_limits(h, change, &covered);

	if (verdict != GUARD_GO || change->kind == CHANGE_METADATA)
		return verdict;
	if (change->kind == CHANGE_WRITE || change->kind == CHANGE_RESIZE)
		return covered ? refuse(h, change, EPERM,
					"git has come to read it since it was opened; open it "
					"again")
			       : GUARD_GO;
	/* The host has replaced it, and whatever was reading it there may not have finished. */
	if (change->kind == CHANGE_REPLACE && !change->at.path && !covered)
		return ESTALE;
	if (change->kind == CHANGE_MODE && (!covered || !S_ISREG(change->at.st.st_mode)))
		return GUARD_GO;
	if (change->partial && (!covered || expects_more(h, change)))
		return GUARD_GO;
	if (change->kind == CHANGE_REPLACE && !change->partial && change->at.path)
		json_object_del(h->growing, change->at.path);
	return judge(h, change);
}

void holds_end(struct holds *h, const struct file_change *change, int error)
{
	if (!error && change->kind != CHANGE_WRITE)
		hold_saves_note(&h->index, h->saves, change);
	if (h->judged.sites)
		hold_index_follow(&h->index, change, h->judged.sites);
	hold_judgement_free(&h->judged);
}

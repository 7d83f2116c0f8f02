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
	struct hold_host host;
	struct hold_index index;
	struct hold_judgement judged; /* The change that is being made. */
	struct dict requests;         /* By id: an enum hold_state. */
	struct dict growing;          /* By path: the request about a file that is not whole yet. */
	struct dict saves;
	char *refusal; /* The last that was told. */
	bool started;
};

static void add_known(struct holds *h, const struct strv *findings)
{
	for (size_t i = 0; i < findings->count; i++)
		dict_add(&h->index.known, findings->items[i]);
}

struct holds *holds_new(const struct guard_context *c, const struct holds_setup *setup)
{
	struct holds *h = xcalloc(1, sizeof *h);

	*h = (struct holds){ .host = { .context = c, .setup = setup }, .index.host = &h->host };
	for (size_t i = 0; i < setup->file_count; i++)
		hold_host_learn(&h->host, &setup->files[i]);
	dict_add(&h->index.dirty, HOLD_GLOBALS);
	add_known(h, &setup->known);
	for (size_t i = 0; i < setup->allowed.count; i++)
		dict_add(&h->requests, setup->allowed.items[i])->number = HOLD_ALLOWED;
	for (size_t i = 0; i < setup->denied.count; i++)
		dict_add(&h->requests, setup->denied.items[i])->number = HOLD_DENIED;
	return h;
}

void holds_learn(struct holds *h, const struct hold_host_file *file)
{
	hold_host_learn(&h->host, file);
	dict_add_keys(&h->index.dirty, &h->index.sites);
	hold_index_refresh(&h->index, NULL);
	h->host.context->hooks.retry(h->host.context->hooks.arg);
}

void holds_answer(struct holds *h, const struct hold_answer *answer)
{
	dict_add(&h->requests, answer->id)->number = answer->state;
	add_known(h, &answer->findings);
	h->host.context->hooks.retry(h->host.context->hooks.arg);
}

void holds_meet(struct holds *h, const char *path)
{
	const char *name = paths_last(path);

	/* The supervisor's answers should be here before the first write is. */
	if (!h->started) {
		h->started = true;
		hold_index_refresh(&h->index, NULL);
	}
	if (strcasecmp(name, ".git") == 0 || strcasecmp(name, "HEAD") == 0) {
		AUTO_FREE char *site = hold_index_site_of(&h->index, path);

		dict_add(&h->index.dirty, site);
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
	channel_send(h->host.context->channel, MESSAGE(hold_refusal, path, why));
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
	struct hold_lookup l = { .host = &h->host };

	if (!read_content(change, PATH_MAX, &text))
		return false;

	AUTO_FREE char *dir = hold_index_site_of(&h->index, change->at.path);
	AUTO_FREE char *path = hold_host_expand("", "", dir, text_trim(text.data));

	AUTO_HOLD_FILE struct hold_file tree = hold_lookup_find(&l, path ? path : dir, NULL);
	bool in_home = paths_within(tree.path, host->setup->home);
	bool hidden = in_home && text_starts(tree.path + strlen(host->setup->home), "/.");
	bool beside = strcmp(host->setup->beside, "/") != 0 &&
		      strcmp(host->setup->beside, host->setup->home) != 0 &&
		      paths_within(tree.path, host->setup->beside);

	hold_lookup_end(&l);
	return !paths_within_any(tree.path, &host->setup->writable) &&
	       (beside || (in_home && !hidden));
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
	bool moves = change_moves(change);
	struct hold_coverage from = { 0 };

	if (change_has_from(change))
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
	    hold_saves_disturbs(&h->index, &h->saves, change))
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
	const char *id = dict_value(&h->growing, change->at.path);
	AUTO_BUF struct buf start = { 0 };

	if (change->size % BLOCK == 0 || dict_number(&h->requests, id) == HOLD_ALLOWED)
		return true;
	if (!read_content(change, PEEK_MAX, &start))
		return false;
	DICT_FOREACH (text, &h->index.texts)
		if (strlen(start.data) == start.len && text_starts(text->key, start.data))
			return true;
	return false;
}

static int ask(struct holds *h, const struct file_change *change)
{
	struct err e;
	AUTO_HOLD_REQUEST struct hold_request request = { 0 };

	if (hold_request_make(&h->index, change, &h->judged, &request, &e) < 0)
		return refuse(h, change, EACCES, e.text);

	int64_t state = dict_number(&h->requests, request.id);

	if (state == HOLD_UNANSWERED)
		dict_remove(&h->requests, request.id);
	if (state == HOLD_DENIED || state == HOLD_UNANSWERED)
		return EACCES;
	if (change->partial && change->at.path)
		dict_put(&h->growing, change->at.path, xstrdup(request.id), free);
	if (state != HOLD_OPEN) {
		dict_add(&h->requests, request.id)->number = HOLD_OPEN;
		channel_send(h->host.context->channel, MESSAGE_AT(hold_request, &request));
	}
	return GUARD_WAIT;
}

static int judge(struct holds *h, const struct file_change *change)
{
	const struct hold_judgement *j = &h->judged;
	bool moves = change_moves(change);
	bool arms = change->kind == CHANGE_MODE ? change->mode & ~change->at.st.st_mode & 0111
						: change->kind != CHANGE_REMOVE;

	hold_judge(&h->index, change, &h->judged);
	if (h->host.unanswered)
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
	return j->findings.count ? ask(h, change) : GUARD_GO;
}

static void catch_up(struct holds *h, const struct file_change *change)
{
	bool frequent = change->kind == CHANGE_WRITE || change->kind == CHANGE_METADATA;

	/* An open file that the host has renamed could be anywhere. */
	if (!change->at.path && change->at.st.st_nlink)
		hold_index_verify(&h->index, NULL);
	if (change_has_from(change))
		hold_index_refresh(&h->index, &change->from);
	hold_index_refresh(&h->index, frequent ? NULL : &change->at);
}

int holds_begin(struct holds *h, const struct file_change *change)
{
	bool covered;

	hold_judgement_free(&h->judged);
	catch_up(h, change);
	if (h->host.unanswered)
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
		dict_remove(&h->growing, change->at.path);
	return judge(h, change);
}

void holds_end(struct holds *h, const struct file_change *change, int error)
{
	if (!error && change->kind != CHANGE_WRITE)
		hold_saves_note(&h->index, &h->saves, change);
	if (h->judged.sites.count)
		hold_index_follow(&h->index, change, &h->judged.sites);
	hold_judgement_free(&h->judged);
}

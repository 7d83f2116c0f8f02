#include "session/guard/holds/hold_index.h"

#include <string.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/policy/hold_files.h"

enum {
	WATCH_BITS = 8,
	STAMPS_PER_MS = 4, /* About a hundredth of what could be checked. */
	PROBE_MS = 8,      /* For how long a directory is taken to have stayed no repository. */
};

char *hold_index_site_of(const struct hold_index *x, const char *path)
{
	char *site = xasprintf("%s/%s", x->host->context->target, path);
	bool dot_git = strcmp(paths_last(site), ".git") == 0;

	*strrchr(site, '/') = 0;
	/* The scan of its working tree takes in a git directory of that name. */
	if (!dot_git && strcmp(paths_last(site), ".git") == 0)
		*strrchr(site, '/') = 0;
	return site;
}

/* Whether the agent has just taken a file out of git's way, and it still has a name. */
static bool is_displaced(const struct hold_index *x, const char *version)
{
	const struct file_change *c = x->landed;

	return c && (c->kind == CHANGE_EXCHANGE || c->at.st.st_nlink > 1 ||
		     strcmp(version, hold_lookup_version(&c->at.st).key) != 0);
}

static void count_watches(struct hold_index *x, const struct dict *watches, int step)
{
	DICT_FOREACH (watch, watches) {
		struct dict_entry *all = dict_get(&x->watches, watch->key);

		if (!all)
			all = dict_put(&x->watches, watch->key, xcalloc(WATCH_BITS, sizeof(int)),
				       free);
		int *counts = all->value;

		all->number = 0;
		for (int bit = 0; bit < WATCH_BITS; bit++) {
			counts[bit] += watch->number >> bit & 1 ? step : 0;
			all->number |= counts[bit] ? 1 << bit : 0;
		}
		if (all->number)
			continue;
		dict_remove(&x->watches, watch->key);
		if (text_starts(watch->key, "//"))
			hold_recent_add_file(&x->recent, watch->key, watch->number & WATCH_PROGRAM,
					     is_displaced(x, watch->key));
	}
}

unsigned hold_index_watched(const struct hold_index *x, const char *key, size_t length)
{
	const struct dict_entry *all = dict_getn(&x->watches, key, length);

	return all ? (unsigned)all->number : 0;
}

void hold_index_scan(const struct hold_index *x, const char *site, struct hold_scan *s)
{
	if (strcmp(site, HOLD_GLOBALS) == 0) {
		hold_scan_globals(s);
		return;
	}
	if (hold_recent_is_site(site)) {
		if (dict_get(&x->recent.sites, site))
			hold_scan_leads(s, dict_value(&x->recent.sites, site), &(struct dict){ 0 });
		return;
	}
	strv_add_all(&s->hooks_paths, x->hooks_paths.items);
	hold_scan_directory(s, site);
}

/* What is in the tree is the user's, or was approved. The supervisor keeps it for a new guard. */
static void take_findings(struct hold_index *x, const struct dict *findings)
{
	AUTO_STRV struct strv fresh = { 0 };

	DICT_FOREACH (entry, findings) {
		const struct hold_finding *finding = entry->value;

		if (!dict_get(&x->known, entry->key))
			strv_add(&fresh, dict_add(&x->known, entry->key)->key);
		if (finding->own && !dict_get(&x->known, finding->anywhere))
			strv_add(&fresh, dict_add(&x->known, finding->anywhere)->key);
	}
	if (fresh.count)
		channel_send(x->host->context->channel, MESSAGE(hold_known, fresh));
}

static void take_hooks_paths(struct hold_index *x, struct strv *paths)
{
	AUTO_FREE char *before = strv_join(&x->hooks_paths, "\n"), *now = strv_join(paths, "\n");
	struct strv old = x->hooks_paths;

	x->hooks_paths = *paths;
	*paths = old;
	if (strcmp(before, now) != 0)
		dict_add_keys(&x->dirty, &x->sites);
}

static int64_t next_due(size_t stamps)
{
	return clock_ms() + 1 + (int64_t)stamps / STAMPS_PER_MS;
}

static void site_free(void *arg)
{
	AUTO_FREE struct hold_site *site = arg;

	dict_free(&site->leads);
	dict_free(&site->watches);
	dict_free(&site->stamps);
	dict_free(&site->settings);
}

static void scan(struct hold_index *x, const char *site)
{
	struct hold_site *before = dict_value(&x->sites, site), *now = xcalloc(1, sizeof *now);
	AUTO_SCAN struct hold_scan s = { .lookup.host = x->host,
					 .texts = &x->texts,
					 .leads = hold_recent_is_site(site) ? NULL : &now->leads };

	hold_index_scan(x, site, &s);
	if (x->landed && before)
		hold_recent_add_leads(&x->recent, site, &before->leads, &now->leads, &x->dirty);
	take_findings(x, &s.findings);
	if (strcmp(site, HOLD_GLOBALS) == 0)
		take_hooks_paths(x, &s.hooks_paths);
	/* What could not be seen this time may still be there. */
	if (s.lookup.blind && before) {
		DICT_FOREACH (watch, &before->watches)
			if (!dict_get(&s.lookup.watches, watch->key))
				dict_add(&s.lookup.watches, watch->key)->number = watch->number;
		s.repository = true;
	}
	if (s.repository)
		count_watches(x, &s.lookup.watches, 1);
	if (before)
		count_watches(x, &before->watches, -1);
	now->watches = dict_take(&s.lookup.watches);
	now->stamps = dict_take(&s.lookup.stamps);
	now->settings = dict_take(&s.settings);
	now->due = next_due(now->stamps.count);
	dict_put(&x->sites, site, now, site_free);
	if (!s.repository)
		dict_remove(&x->sites, site);
	else if (!hold_lookup_below(x->host, site) && !hold_recent_is_site(site) &&
		 !strv_has(&x->outer, site))
		strv_add(&x->outer, site);
}

static void scan_dirty(struct hold_index *x)
{
	while (x->dirty.count) {
		bool globals = dict_get(&x->dirty, HOLD_GLOBALS) != NULL;
		AUTO_FREE char *site = xstrdup(globals ? HOLD_GLOBALS : x->dirty.first->key);

		dict_remove(&x->dirty, site);
		scan(x, site);
		if (x->dirty.count > 100)
			context_busy(x->host->context);
	}
}

/* Returns the number of stamps. */
static size_t check(struct hold_index *x, const char *site, struct hold_site *state)
{
	if (hold_lookup_outdated(x->host, &state->stamps))
		dict_add(&x->dirty, site);
	state->due = next_due(state->stamps.count);
	return state->stamps.count;
}

static void probe(struct hold_index *x, const char *dir)
{
	if (hold_lookup_exists(x->host, dir, ".git") ||
	    (strcmp(paths_last(dir), ".git") != 0 && hold_lookup_exists(x->host, dir, "HEAD")))
		dict_add(&x->dirty, dir);
}

static void probe_outside(struct hold_index *x, const char *start)
{
	AUTO_FREE char *dir = xstrdup(start);

	for (char *slash = dir + strlen(dir); slash; slash = strrchr(dir, '/')) {
		*slash = 0;
		if (!dict_get(&x->sites, dir))
			probe(x, dir);
	}
}

static void sweep(struct hold_index *x)
{
	const struct hold_host *host = x->host;
	size_t stamps = 0;

	DICT_FOREACH (site, &x->sites)
		stamps += check(x, site->key, site->value);
	probe_outside(x, host->context->target);
	if (strcmp(host->setup->workspace, host->context->target) != 0)
		probe_outside(x, host->setup->workspace);
	x->sweep_due = next_due(stamps) + PROBE_MS;
}

static void check_settings(struct hold_index *x, const char *site)
{
	const struct hold_site *state = dict_value(&x->sites, site);

	if (state && hold_lookup_outdated(x->host, &state->settings))
		dict_add(&x->dirty, site);
}

static void check_above(struct hold_index *x, const struct file_ref *file, int64_t now)
{
	const char *target = x->host->context->target;
	AUTO_BUF struct buf path = { 0 };

	buf_puts(&path, target);
	buf_putc(&path, '/');
	buf_puts(&path, file->path);
	if (*file->path && S_ISDIR(file->st.st_mode))
		buf_putc(&path, '/');
	for (size_t i = 0; now != x->probed_at && i < x->outer.count; i++)
		check_settings(x, x->outer.items[i]);
	if (now >= x->probe_due) {
		buf_resize(&x->probed, 0);
		x->probe_due = now + PROBE_MS;
	}
	for (char *slash = path.data + strlen(target); slash; slash = strchr(slash + 1, '/')) {
		size_t length = (size_t)(slash - path.data);
		bool probed = strncmp(buf_text(&x->probed), path.data, length + 1) == 0;

		*slash = 0;
		struct hold_site *state = dict_value(&x->sites, path.data);

		if (!state && !probed)
			probe(x, path.data);
		else if (state && now >= state->due)
			check(x, path.data, state);
		else if (state && !(probed && now == x->probed_at))
			check_settings(x, path.data);
		*slash = '/';
	}
	buf_resize(&x->probed, 0);
	buf_puts(&x->probed, path.data);
	x->probed_at = now;
}

void hold_index_refresh(struct hold_index *x, const struct file_ref *file)
{
	int64_t now = clock_ms();

	if (now >= x->sweep_due)
		sweep(x);
	hold_recent_prune(&x->recent, now, &x->dirty);
	if (file && file->path)
		check_above(x, file, now);
	scan_dirty(x);
}

void hold_index_verify(struct hold_index *x, const char *site)
{
	struct hold_site *state = dict_value(&x->sites, site);

	if (state)
		check(x, site, state);
	else if (site)
		dict_add(&x->dirty, site);
	else
		sweep(x);
	scan_dirty(x);
}

void hold_index_follow(struct hold_index *x, const struct file_change *change,
		       const struct dict *sites)
{
	dict_add_keys(&x->dirty, sites);
	x->landed = change;
	scan_dirty(x);
	x->landed = NULL;
}

struct hold_coverage hold_index_coverage(struct hold_index *x, const struct file_ref *file)
{
	struct hold_coverage coverage = { .key = "" };

	if (S_ISREG(file->st.st_mode)) {
		struct hold_inode inode = hold_lookup_inode(&file->st);

		coverage.here = hold_index_watched(x, inode.key, strlen(inode.key));
	}
	if (!file->path)
		return coverage;
	hold_files_fold(file->path, &x->folded);
	coverage.key = x->folded.data;
	coverage.here |= hold_index_watched(x, coverage.key, x->folded.len);
	coverage.above = coverage.parent = hold_index_watched(x, "", 0);
	/* Every name on the way to a watched one is watched. */
	for (const char *slash = coverage.key; (slash = strchr(slash, '/')); slash++) {
		coverage.parent =
			hold_index_watched(x, coverage.key, (size_t)(slash - coverage.key));
		coverage.above |= coverage.parent;
		if (!coverage.parent)
			break;
	}
	return coverage;
}

static bool watches_path(const struct dict *watches, const char *key)
{
	for (const char *slash = key; (slash = strchr(slash, '/')); slash++) {
		const struct dict_entry *above = dict_getn(watches, key, (size_t)(slash - key));

		if (above && above->number & WATCH_BELOW)
			return true;
	}
	return dict_get(watches, key) != NULL;
}

void hold_index_concerned(struct hold_index *x, const struct file_ref *file, struct dict *sites)
{
	struct hold_coverage coverage = hold_index_coverage(x, file);

	if (!coverage.here && !(coverage.above & WATCH_BELOW))
		return;

	struct hold_inode inode = hold_lookup_inode(&file->st);

	DICT_FOREACH (site, &x->sites) {
		const struct dict *watches = &((struct hold_site *)site->value)->watches;

		if (dict_get(watches, inode.key) ||
		    (file->path && watches_path(watches, coverage.key)))
			dict_add(sites, site->key);
	}
}

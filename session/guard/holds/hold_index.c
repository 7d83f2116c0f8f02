#include "session/guard/holds/hold_index.h"

#include <fcntl.h>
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

void hold_index_open(struct hold_index *x, struct hold_host *host)
{
	*x = (struct hold_index){ .host = host,
				  .sites = json_object(),
				  .watches = json_object(),
				  .dirty = json_object(),
				  .known = json_object(),
				  .texts = json_object() };
	hold_recent_open(&x->recent);
	hold_index_mark(x, HOLD_GLOBALS);
}

void hold_index_mark(struct hold_index *x, const char *site)
{
	json_object_set_new_nocheck(x->dirty, site, json_null());
}

void hold_index_mark_all(struct hold_index *x)
{
	const char *site;
	json_t *unused;

	json_object_foreach (x->sites, site, unused)
		hold_index_mark(x, site);
}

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

static void count_watches(struct hold_index *x, json_t *watches, int step)
{
	const char *key;
	json_t *why;

	json_object_foreach (watches, key, why) {
		json_t *counts = json_object_get(x->watches, key);
		json_int_t left = 0;

		if (!counts)
			json_object_set_new_nocheck(x->watches, key, counts = json_array());
		for (size_t bit = 0; bit < WATCH_BITS; bit++) {
			if (bit == json_array_size(counts))
				json_array_append_new(counts, json_integer(0));

			json_t *count = json_array_get(counts, bit);

			if (json_integer_value(why) >> bit & 1)
				json_integer_set(count, json_integer_value(count) + step);
			left += json_integer_value(count);
		}
		if (!left)
			json_object_del(x->watches, key);
		if (!left && text_starts(key, "//"))
			hold_recent_add_file(&x->recent, key,
					     json_integer_value(why) & WATCH_PROGRAM,
					     is_displaced(x, key));
	}
}

unsigned hold_index_watched(const struct hold_index *x, const char *key, size_t length)
{
	const json_t *counts = json_object_getn(x->watches, key, length);
	unsigned why = 0;

	for (size_t bit = 0; counts && bit < WATCH_BITS; bit++)
		why |= json_integer_value(json_array_get(counts, bit)) ? 1U << bit : 0;
	return why;
}

void hold_index_scan(const struct hold_index *x, const char *site, struct hold_scan *s)
{
	if (strcmp(site, HOLD_GLOBALS) == 0) {
		hold_scan_globals(s);
		return;
	}
	if (hold_recent_is_site(site)) {
		hold_scan_leads(s, hold_recent_leads(&x->recent, site));
		return;
	}
	for (size_t i = 0; i < x->hooks_paths.count; i++)
		strv_add(&s->hooks_paths, x->hooks_paths.items[i]);
	hold_scan_directory(s, site);
}

/* What is in the tree is the user's, or was approved. The supervisor keeps it for a new guard. */
static void take_findings(struct hold_index *x, json_t *findings)
{
	AUTO_STRV struct strv fresh = { 0 };
	const char *digest;
	json_t *finding;

	json_object_foreach (findings, digest, finding) {
		if (json_object_get(x->known, digest))
			continue;
		json_object_set_new(x->known, digest, json_null());
		strv_add(&fresh, digest);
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
		hold_index_mark_all(x);
}

static int64_t next_due(size_t stamps)
{
	return clock_ms() + 1 + (int64_t)stamps / STAMPS_PER_MS;
}

static void keep_lost_leads(struct hold_index *x, const char *site, const json_t *leads)
{
	json_t *before = json_object_get(json_object_get(x->sites, site), "leads");
	AUTO_FREE char *own = hold_recent_add_leads(&x->recent, site, before, leads);

	if (own)
		hold_index_mark(x, own);
}

static void scan(struct hold_index *x, const char *site)
{
	AUTO_SCAN struct hold_scan s;
	json_t *before = json_object_get(json_object_get(x->sites, site), "watches");
	AUTO_JSON json_t *leads = json_object();

	hold_scan_begin(&s, x->host, NULL);
	s.texts = x->texts;
	s.leads = hold_recent_is_site(site) ? NULL : leads;
	hold_index_scan(x, site, &s);
	if (x->landed)
		keep_lost_leads(x, site, leads);
	take_findings(x, s.findings);
	if (strcmp(site, HOLD_GLOBALS) == 0)
		take_hooks_paths(x, &s.hooks_paths);
	/* What could not be seen this time may still be there. */
	if (s.lookup.blind && before)
		json_object_update_missing(s.lookup.watches, before);
	else if (!s.repository)
		json_object_clear(s.lookup.watches);
	count_watches(x, s.lookup.watches, 1);
	count_watches(x, before, -1);
	if (!s.repository && !(s.lookup.blind && before)) {
		json_object_del(x->sites, site);
		return;
	}
	if (!hold_lookup_below(x->host, site) && !hold_recent_is_site(site) &&
	    !strv_has(&x->outer, site))
		strv_add(&x->outer, site);
	json_object_set_new_nocheck(
		x->sites, site,
		json_pack("{sO sO sO sO sI}", "leads", leads, "watches", s.lookup.watches, "stamps",
			  s.lookup.stamps, "settings", s.settings, "due",
			  (json_int_t)next_due(json_object_size(s.lookup.stamps))));
}

static void scan_dirty(struct hold_index *x)
{
	while (json_object_size(x->dirty)) {
		bool globals = json_object_get(x->dirty, HOLD_GLOBALS) != NULL;
		AUTO_FREE char *site = xstrdup(
			globals ? HOLD_GLOBALS : json_object_iter_key(json_object_iter(x->dirty)));

		json_object_del(x->dirty, site);
		scan(x, site);
		if (json_object_size(x->dirty) > 100)
			context_busy(x->host->context);
	}
}

/* Returns the number of stamps. */
static size_t check(struct hold_index *x, const char *site, json_t *state)
{
	const json_t *stamps = json_object_get(state, "stamps");

	if (hold_lookup_outdated(x->host, stamps))
		hold_index_mark(x, site);
	js_set_int(state, "due", next_due(json_object_size(stamps)));
	return json_object_size(stamps);
}

static void probe(struct hold_index *x, const char *dir)
{
	if (hold_lookup_exists(x->host, dir, ".git") ||
	    (strcmp(paths_last(dir), ".git") != 0 && hold_lookup_exists(x->host, dir, "HEAD")))
		hold_index_mark(x, dir);
}

static void probe_outside(struct hold_index *x, const char *start)
{
	AUTO_FREE char *dir = xstrdup(start);

	for (char *slash = dir + strlen(dir); slash; slash = strrchr(dir, '/')) {
		*slash = 0;
		if (!json_object_get(x->sites, dir))
			probe(x, dir);
	}
}

static void sweep(struct hold_index *x)
{
	const struct hold_host *host = x->host;
	size_t stamps = 0;
	const char *site;
	json_t *state;

	json_object_foreach (x->sites, site, state)
		stamps += check(x, site, state);
	probe_outside(x, host->context->target);
	if (strcmp(host->setup->workspace, host->context->target) != 0)
		probe_outside(x, host->setup->workspace);
	x->sweep_due = next_due(stamps) + PROBE_MS;
}

static void check_settings(struct hold_index *x, const char *site)
{
	const json_t *state = json_object_get(x->sites, site);

	if (hold_lookup_outdated(x->host, json_object_get(state, "settings")))
		hold_index_mark(x, site);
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
		json_t *state = json_object_getn(x->sites, path.data, length);

		*slash = 0;
		if (!state && !probed)
			probe(x, path.data);
		else if (state && now >= js_int(state, "due", 0))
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
	hold_recent_prune(&x->recent, now, x->dirty);
	if (file && file->path)
		check_above(x, file, now);
	scan_dirty(x);
}

void hold_index_verify(struct hold_index *x, const char *site)
{
	json_t *state = site ? json_object_get(x->sites, site) : NULL;

	if (state)
		check(x, site, state);
	else if (site)
		hold_index_mark(x, site);
	else
		sweep(x);
	scan_dirty(x);
}

void hold_index_follow(struct hold_index *x, const struct file_change *change, json_t *sites)
{
	json_object_update(x->dirty, sites);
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

static bool watches_path(const json_t *watches, const char *key)
{
	for (const char *slash = key; (slash = strchr(slash, '/')); slash++)
		if (json_integer_value(json_object_getn(watches, key, (size_t)(slash - key))) &
		    WATCH_BELOW)
			return true;
	return json_object_get(watches, key) != NULL;
}

void hold_index_concerned(struct hold_index *x, const struct file_ref *file, json_t *sites)
{
	struct hold_coverage coverage = hold_index_coverage(x, file);
	const char *site;
	json_t *state;

	if (!coverage.here && !(coverage.above & WATCH_BELOW))
		return;

	struct hold_inode inode = hold_lookup_inode(&file->st);

	json_object_foreach (x->sites, site, state) {
		const json_t *watches = json_object_get(state, "watches");

		if (json_object_get(watches, inode.key) ||
		    (file->path && watches_path(watches, coverage.key)))
			json_object_set_new_nocheck(sites, site, json_null());
	}
}

#include "session/guard/holds/hold_judge.h"

#include <string.h>

#include "base/mem.h"
#include "base/paths.h"
#include "session/policy/hold_files.h"

void hold_judgement_free(struct hold_judgement *j)
{
	json_decref(j->sites);
	json_decref(j->findings);
	free(j->blind);
	*j = (struct hold_judgement){ 0 };
}

static void add_site(json_t *sites, const char *site)
{
	json_object_set_new_nocheck(sites, site, json_null());
}

/* Whether a new file of this folded name could make its directory a repository. */
static bool is_sign(const char *name, bool replaces)
{
	return !strcmp(name, ".git") || !strcmp(name, "commondir") ||
	       (!replaces &&
		(!strcmp(name, "head") || !strcmp(name, "objects") || !strcmp(name, "refs")));
}

static bool matters(struct hold_index *x, const struct file_ref *file, bool *sign)
{
	struct hold_coverage coverage = hold_index_coverage(x, file);

	*sign = is_sign(paths_last(coverage.key), file->st.st_mode != 0);
	return *sign || coverage.here || coverage.above & WATCH_BELOW;
}

/* Adds where those of `sites` that are in a directory would be after its move. */
static void add_moved(struct hold_index *x, json_t *sites, const struct file_ref *from,
		      const char *to, json_t *out)
{
	AUTO_FREE char *top = xasprintf("%s/%s", x->host->context->target, from->path);
	AUTO_FREE char *moved = xasprintf("%s/%s", x->host->context->target, to);
	const char *site;
	json_t *unused;

	if (!S_ISDIR(from->st.st_mode))
		return;
	add_site(out, moved);
	json_object_foreach (sites, site, unused) {
		const char *rest = hold_files_rest(site, top);
		AUTO_FREE char *place = rest ? xasprintf("%s%s", moved, rest) : NULL;

		if (place)
			add_site(out, place);
	}
}

static json_t *find_sites(struct hold_index *x, const struct file_change *c)
{
	bool moves = c->kind == CHANGE_RENAME || c->kind == CHANGE_EXCHANGE, sign, ignored;
	bool at = matters(x, &c->at, &sign);
	bool from = (moves || c->kind == CHANGE_LINK) && matters(x, &c->from, &ignored);

	if (!at && !from)
		return NULL;

	AUTO_JSON json_t *sites = json_object(), *moved = json_object();

	hold_index_concerned(x, &c->at, sites);
	if (from)
		hold_index_concerned(x, &c->from, sites);
	if (moves)
		add_moved(x, sites, &c->from, c->at.path, moved);
	if (c->kind == CHANGE_EXCHANGE)
		add_moved(x, sites, &c->at, c->from.path, moved);
	json_object_update(sites, moved);
	if (sign && c->kind != CHANGE_REMOVE) {
		AUTO_FREE char *site = hold_index_site_of(x, c->at.path);

		add_site(sites, site);
	}
	return json_incref(sites);
}

/* One move can take a place out of git's way and fill it: see hold_recent.h. */
static void scan_with_lost_leads(struct hold_index *x, const char *site, struct hold_scan *s)
{
	AUTO_JSON json_t *lost =
		json_copy(json_object_get(json_object_get(x->sites, site), "leads"));
	AUTO_JSON json_t *kept = s->leads = json_object();
	const char *key;
	json_t *unused;

	hold_index_scan(x, site, s);
	s->leads = NULL;
	json_object_foreach (kept, key, unused)
		json_object_del(lost, key);
	hold_scan_leads(s, lost);
}

/* Returns whether it must be done again for a filesystem that ignores case. */
static bool scan_after(struct hold_index *x, const char *site, const struct file_change *change,
		       bool folding, struct hold_judgement *out)
{
	AUTO_SCAN struct hold_scan s;
	const char *digest;
	json_t *finding;

	hold_scan_begin(&s, x->host, change);
	s.lookup.folding = folding;
	if (change->kind == CHANGE_EXCHANGE ||
	    (change->kind == CHANGE_RENAME && !S_ISREG(change->from.st.st_mode)))
		scan_with_lost_leads(x, site, &s);
	else
		hold_index_scan(x, site, &s);
	json_object_foreach (s.findings, digest, finding) {
		if (json_object_get(x->known, digest) || json_object_get(out->findings, digest))
			continue;
		json_object_set(out->findings, digest, finding);
		out->folding |= folding;
	}
	if (!out->blind)
		out->blind = mem_take(&s.lookup.blind);
	out->locked |= s.locked;
	return s.lookup.fold_matters;
}

void hold_judge(struct hold_index *x, const struct file_change *change, struct hold_judgement *out)
{
	const char *site;
	json_t *unused;

	*out = (struct hold_judgement){ .sites = find_sites(x, change) };
	if (!out->sites)
		return;
	out->findings = json_object();
	json_object_foreach (out->sites, site, unused)
		hold_index_verify(x, site);
	json_object_foreach (out->sites, site, unused) {
		if (scan_after(x, site, change, false, out))
			scan_after(x, site, change, true, out);
		if (json_object_size(out->sites) > 100)
			context_busy(x->host->context);
	}
}

#include "session/guard/holds/hold_judge.h"

#include <string.h>

#include "base/mem.h"
#include "base/paths.h"
#include "session/guard/holds/hold_losses.h"
#include "session/policy/hold_files.h"

void hold_judgement_free(struct hold_judgement *j)
{
	dict_free(&j->sites);
	dict_free(&j->findings);
	free(j->blind);
	*j = (struct hold_judgement){ 0 };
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
static void add_moved(struct hold_index *x, const struct dict *sites, const struct file_ref *from,
		      const char *to, struct dict *out)
{
	AUTO_FREE char *top = xasprintf("%s/%s", x->host->context->target, from->path);
	AUTO_FREE char *moved = xasprintf("%s/%s", x->host->context->target, to);

	if (!S_ISDIR(from->st.st_mode))
		return;
	dict_add(out, moved);
	DICT_FOREACH (site, sites) {
		const char *rest = hold_files_rest(site->key, top);
		AUTO_FREE char *place = rest ? xasprintf("%s%s", moved, rest) : NULL;

		if (place)
			dict_add(out, place);
	}
}

static void find_sites(struct hold_index *x, const struct file_change *c, struct dict *sites)
{
	bool moves = change_moves(c), sign, ignored;
	bool at = matters(x, &c->at, &sign);
	bool from = change_has_from(c) && matters(x, &c->from, &ignored);

	if (!at && !from)
		return;

	AUTO_DICT struct dict moved = { 0 };

	hold_index_concerned(x, &c->at, sites);
	if (from)
		hold_index_concerned(x, &c->from, sites);
	if (moves)
		add_moved(x, sites, &c->from, c->at.path, &moved);
	if (c->kind == CHANGE_EXCHANGE)
		add_moved(x, sites, &c->at, c->from.path, &moved);
	dict_add_keys(sites, &moved);
	if (sign && c->kind != CHANGE_REMOVE) {
		AUTO_FREE char *site = hold_index_site_of(x, c->at.path);

		dict_add(sites, site);
	}
}

/* One move can take a place out of git's way and fill it: see hold_recent.h. */
static void scan_with_lost_leads(struct hold_index *x, const char *site, struct hold_scan *s)
{
	const struct hold_site *before = dict_value(&x->sites, site);
	AUTO_DICT struct dict kept = { 0 };

	s->leads = &kept;
	hold_index_scan(x, site, s);
	s->leads = NULL;
	if (before)
		hold_scan_leads(s, &before->leads, &kept);
}

static bool is_known(const struct hold_index *x, const struct dict_entry *entry)
{
	const struct hold_finding *finding = entry->value;

	return dict_get(&x->known, entry->key) ||
	       (*finding->anywhere && dict_get(&x->known, finding->anywhere));
}

/* Returns whether it must be done again for a filesystem that ignores case. */
static bool scan_after(struct hold_index *x, const char *site, const struct file_change *change,
		       bool folding, struct hold_judgement *out)
{
	AUTO_SCAN struct hold_scan s = {
		.lookup = { .host = x->host, .change = change, .folding = folding }
	};

	if (change->kind == CHANGE_EXCHANGE ||
	    (change->kind == CHANGE_RENAME && !S_ISREG(change->from.st.st_mode)))
		scan_with_lost_leads(x, site, &s);
	else
		hold_index_scan(x, site, &s);
	DICT_FOREACH (finding, &s.findings) {
		if (is_known(x, finding) || dict_get(&out->findings, finding->key))
			continue;
		dict_move(&out->findings, finding);
		out->folding |= folding;
	}
	if (!out->blind)
		out->blind = mem_take(&s.lookup.blind);
	out->locked |= s.locked;
	return s.lookup.fold_matters;
}

void hold_judge(struct hold_index *x, const struct file_change *change, struct hold_judgement *out)
{
	*out = (struct hold_judgement){ 0 };
	find_sites(x, change, &out->sites);
	DICT_FOREACH (site, &out->sites)
		hold_index_verify(x, site->key);
	DICT_FOREACH (site, &out->sites) {
		if (scan_after(x, site->key, change, false, out))
			scan_after(x, site->key, change, true, out);
		if (out->sites.count > 100)
			context_busy(x->host->context);
	}
	hold_losses_find(x, change, out);
}

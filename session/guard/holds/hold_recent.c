#include "session/guard/holds/hold_recent.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"

#define PREFIX "recent "

enum { RUNNING_MS = 10 * 60 * 1000, READING_MS = 1000, NAMELESS_MS = 60000 };

static void extend(struct dict *times, const char *key, int64_t until)
{
	if (until > dict_number(times, key))
		dict_add(times, key)->number = until;
}

void hold_recent_add_file(struct hold_recent *r, const char *version, bool program, bool displaced)
{
	int64_t now = clock_ms();

	extend(&r->nameless, version, now + (program ? RUNNING_MS : NAMELESS_MS));
	if (displaced)
		extend(&r->files, version, now + (program ? RUNNING_MS : READING_MS));
}

bool hold_recent_has_file(const struct hold_recent *r, const struct stat *st)
{
	const struct dict *times = st->st_nlink ? &r->files : &r->nameless;

	return times->count && S_ISREG(st->st_mode) &&
	       dict_number(times, hold_lookup_version(st).key) > clock_ms();
}

static void leads_free(void *leads)
{
	dict_free(leads);
	free(leads);
}

void hold_recent_add_leads(struct hold_recent *r, const char *site, struct dict *before,
			   const struct dict *now, struct dict *dirty)
{
	AUTO_FREE char *own = xasprintf(PREFIX "%s", site);

	DICT_FOREACH (lead, before) {
		if (dict_get(now, lead->key))
			continue;
		if (!dict_get(&r->sites, own))
			dict_put(&r->sites, own, xcalloc(1, sizeof(struct dict)), leads_free);
		dict_move(dict_value(&r->sites, own), lead);
		extend(&r->sites, own, clock_ms() + RUNNING_MS);
		dict_add(dirty, own);
	}
}

bool hold_recent_is_site(const char *site)
{
	return text_starts(site, PREFIX);
}

static void drop_old(struct dict *all, int64_t now, struct dict *ended)
{
	DICT_FOREACH (entry, all) {
		if (entry->number > now)
			continue;
		if (ended)
			dict_add(ended, entry->key);
		dict_remove(all, entry->key);
	}
}

void hold_recent_prune(struct hold_recent *r, int64_t now, struct dict *ended)
{
	if (now < r->prune_due)
		return;
	r->prune_due = now + READING_MS;
	drop_old(&r->files, now, NULL);
	drop_old(&r->nameless, now, NULL);
	drop_old(&r->sites, now, ended);
}

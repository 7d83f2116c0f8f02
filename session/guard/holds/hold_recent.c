#include "session/guard/holds/hold_recent.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"

#define PREFIX "recent "

enum { RUNNING_MS = 10 * 60 * 1000, READING_MS = 1000, NAMELESS_MS = 60000 };

void hold_recent_open(struct hold_recent *r)
{
	*r = (struct hold_recent){ json_object(), json_object(), json_object(), 0 };
}

static void extend(json_t *times, const char *key, int64_t until)
{
	if (until > js_int(times, key, 0))
		js_set_int(times, key, until);
}

void hold_recent_add_file(struct hold_recent *r, const char *version, bool program, bool displaced)
{
	int64_t now = clock_ms();

	extend(r->nameless, version, now + (program ? RUNNING_MS : NAMELESS_MS));
	if (displaced)
		extend(r->files, version, now + (program ? RUNNING_MS : READING_MS));
}

bool hold_recent_has_file(const struct hold_recent *r, const struct stat *st)
{
	const json_t *times = st->st_nlink ? r->files : r->nameless;

	return json_object_size(times) && S_ISREG(st->st_mode) &&
	       js_int(times, hold_lookup_version(st).key, 0) > clock_ms();
}

char *hold_recent_add_leads(struct hold_recent *r, const char *site, json_t *before,
			    const json_t *now)
{
	AUTO_JSON json_t *lost = json_object();
	const char *key;
	json_t *lead;

	json_object_foreach (before, key, lead)
		if (!json_object_get(now, key))
			json_object_set_nocheck(lost, key, lead);
	if (!json_object_size(lost))
		return NULL;

	char *own = xasprintf(PREFIX "%s", site);

	json_object_update_missing(lost, hold_recent_leads(r, own));
	json_object_set_new_nocheck(
		r->sites, own,
		json_pack("{sI sO}", "until", (json_int_t)clock_ms() + RUNNING_MS, "leads", lost));
	return own;
}

bool hold_recent_is_site(const char *site)
{
	return text_starts(site, PREFIX);
}

json_t *hold_recent_leads(const struct hold_recent *r, const char *site)
{
	return json_object_get(json_object_get(r->sites, site), "leads");
}

static void drop_old(json_t *all, int64_t now, json_t *ended)
{
	const char *key;
	json_t *value;
	void *next;

	json_object_foreach_safe (all, next, key, value) {
		if (js_int(value, "until", json_integer_value(value)) > now)
			continue;
		if (ended)
			json_object_set_new_nocheck(ended, key, json_null());
		json_object_del(all, key);
	}
}

void hold_recent_prune(struct hold_recent *r, int64_t now, json_t *ended)
{
	if (now < r->prune_due)
		return;
	r->prune_due = now + READING_MS;
	drop_old(r->files, now, NULL);
	drop_old(r->nameless, now, NULL);
	drop_old(r->sites, now, ended);
}

#include "session/worker/review/timeline.h"

#include <inttypes.h>
#include <string.h>

#include "base/dict.h"
#include "base/mem.h"
#include "session/records/journal_reader.h"

enum { ENTRIES_MAX = 2000, EFFECTS_NAMED = 8, EFFECTS_MAX = 1000 };

struct timeline {
	json_t *entries;
	int64_t checkpoint; /* The latest so far. */
};

/* Takes text. A run of the same thing becomes one entry with a count. */
static void tell(struct timeline *s, const json_t *entry, const char *type, json_t *text)
{
	json_t *last = json_array_get(s->entries, json_array_size(s->entries) - 1);

	if (js_is(last, "type", type) && json_equal(json_object_get(last, "text"), text)) {
		js_set_int(last, "count", js_int(last, "count", 1) + js_int(entry, "count", 1));
		json_decref(text);
		return;
	}
	if (json_array_size(s->entries) == ENTRIES_MAX)
		json_array_remove(s->entries, 0);
	json_array_append_new(s->entries, json_pack("{ss ss so sI sO*}", "time",
						    js_str(entry, "time", ""), "type", type, "text",
						    text, "checkpoint", (json_int_t)s->checkpoint,
						    "count", json_object_get(entry, "count")));
}

static void tell_checkpoint(struct timeline *s, const json_t *entry)
{
	const json_t *named = json_object_get(entry, "changed");
	int64_t files = js_int(entry, "files", 0), more = files - (int64_t)json_array_size(named);
	AUTO_BUF struct buf text = { 0 };

	for (size_t i = 0; i < json_array_size(named); i++)
		buf_printf(&text, "%s%s", i ? ", " : "",
			   json_string_value(json_array_get(named, i)));
	if (more > 0)
		buf_printf(&text, " and %" PRId64 " more", more);
	if (files)
		tell(s, entry, "files", json_sprintf("changed %s", buf_text(&text)));
	s->checkpoint = js_int(entry, "id", 0);
	tell(s, entry, "checkpoint",
	     json_sprintf("#%" PRId64 " %s", s->checkpoint, js_str(entry, "label", "")));
}

static json_t *describe_branch(const json_t *entry)
{
	const char *branch = js_str(entry, "branch", ""), *head = js_str(entry, "head", "");
	AUTO_FREE char *text = xasprintf("%s%s%s%.7s",
					 *branch ? "on "
					 : *head ? "detached"
						 : "none",
					 branch, *head ? " at " : "", head);

	return js_text(text);
}

static bool went_out(const json_t *entry)
{
	return js_is(entry, "verdict", "allowed") || js_bool(entry, "bypassed");
}

static bool add_entry(void *arg, json_t *entry)
{
	struct timeline *s = arg;
	const char *host = js_str(entry, "host", ""), *action = js_str(entry, "action", "");

	if (js_is(entry, "type", "checkpoint"))
		tell_checkpoint(s, entry);
	else if (js_is(entry, "type", "rollback"))
		tell(s, entry, "rollback",
		     json_sprintf("rolled back to #%" PRId64 ", saving #%" PRId64,
				  js_int(entry, "id", 0), js_int(entry, "saved", 0)));
	else if (js_is(entry, "type", "branch"))
		tell(s, entry, "branch", describe_branch(entry));
	else if (js_is(entry, "type", "commit"))
		tell(s, entry, "commit",
		     json_sprintf("%.7s %s (%s)", js_str(entry, "id", ""),
				  js_str(entry, "subject", ""), js_str(entry, "author", "")));
	else if (js_is(entry, "type", "net"))
		tell(s, entry, "net",
		     json_sprintf("%s %s:%" PRId64 "%s%s", js_str(entry, "verdict", ""), host,
				  js_int(entry, "port", 0), *action ? " " : "", action));
	else if (js_is(entry, "type", "secret"))
		tell(s, entry, "secret",
		     json_sprintf("%s %s at %s%s%s", went_out(entry) ? "used" : "refused",
				  js_str(entry, "secret", ""), host, *action ? " " : "", action));
	return true;
}

json_t *timeline_list(int dir, struct err *e)
{
	AUTO_JSON json_t *entries = json_array();
	struct timeline s = { .entries = entries };

	return journal_read(dir, add_entry, &s, e) < 0 ? NULL : json_incref(entries);
}

enum { PUSHES, COMMANDS, USES, CONNECTIONS, EFFECT_KINDS };

struct effects {
	const char *since;
	struct dict counts[EFFECT_KINDS]; /* By host or name. */
};

static void count(struct dict *counts, const json_t *entry, const char *key)
{
	const char *name = js_str(entry, key, "something");

	if (counts->count < EFFECTS_MAX || dict_get(counts, name))
		dict_add(counts, name)->number += js_int(entry, "count", 1);
}

static bool add_effect(void *arg, json_t *entry)
{
	struct effects *f = arg;

	if (strcmp(js_str(entry, "time", ""), f->since) < 0 || !went_out(entry))
		return true;
	if (js_is(entry, "type", "net"))
		count(&f->counts[CONNECTIONS], entry, "host");
	else if (js_is(entry, "type", "secret"))
		count(&f->counts[USES], entry, "secret");
	else if (js_is(entry, "type", "sign"))
		count(&f->counts[USES], entry, "subject");
	else if (js_is(entry, "type", "command"))
		count(&f->counts[COMMANDS], entry, "subject");
	/* A push is two requests: one asks what the server has, and one sends. */
	if (js_is(entry, "action", "git push") && !js_is(entry, "method", "GET"))
		count(&f->counts[PUSHES], entry, "host");
	return true;
}

char *timeline_beyond_undo(int dir, const json_t *checkpoint)
{
	static const char *const words[EFFECT_KINDS][2] = {
		[PUSHES] = { "push to", "pushes to" },
		[COMMANDS] = { "run on the host of", "runs on the host of" },
		[USES] = { "use of", "uses of" },
		[CONNECTIONS] = { "connection to", "connections to" },
	};
	struct effects f = { .since = js_str(checkpoint, "time", "") };
	AUTO_STRV struct strv parts = { 0 };
	size_t total = 0;

	journal_read(dir, add_effect, &f, &(struct err){ 0 });
	for (size_t kind = 0; kind < EFFECT_KINDS; kind++) {
		DICT_FOREACH (at, &f.counts[kind])
			if (total++ < EFFECTS_NAMED)
				strv_addf(&parts, "%" PRId64 " %s %s", at->number,
					  words[kind][at->number != 1], at->key);
		dict_free(&f.counts[kind]);
	}
	if (total > EFFECTS_NAMED)
		strv_addf(&parts, "and %zu more", total - EFFECTS_NAMED);
	AUTO_FREE char *list = strv_join(&parts, ", ");

	return total ? xasprintf("cannot be undone, since #%" PRId64 ": %s",
				 js_int(checkpoint, "id", 0), list)
		     : NULL;
}

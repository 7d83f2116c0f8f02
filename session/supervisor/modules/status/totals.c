/* How much has changed since the start, whatever the topic `changes` is set to compare. */
#include <sodium.h>
#include <string.h>
#include <sys/param.h>

#include "base/mem.h"
#include "base/timer.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/modules/status/state.h"

/* Counting takes at most a tenth of the worker's time. */
enum { SETTLE_MS = 500, REST_FACTOR = 10 };

/* Without what is ignored or generated. */
static json_int_t total(const json_t *changes, const char *all, const char *folded)
{
	return (js_int(changes, all, 0) & INT32_MAX) -
	       (js_int(json_object_get(changes, "folded"), folded, 0) & INT32_MAX);
}

/* Of the changed files, but for ignored ones and those that only this author has changed. */
static struct digest digest_of(const json_t *changes, const char *but)
{
	struct digest digest;
	unsigned char hash[sizeof digest.text / 2];
	AUTO_BUF struct buf text = { 0 };
	json_t *file;
	size_t i;

	json_array_foreach (json_object_get(changes, "files"), i, file)
		if (!js_bool(file, "ignored") &&
		    (!but || strcmp(js_str(file, "by", "agent"), but) != 0))
			buf_printf(&text, "%s\n%s %s\n", js_str(file, "path", ""),
				   js_str(file, "version", ""), js_str(file, "mode", ""));
	/* The list may be cut short. */
	if (!but)
		buf_printf(&text, "%lld", total(changes, "file_count", "files"));
	crypto_generichash(hash, sizeof hash, (const unsigned char *)buf_text(&text), text.len,
			   NULL, 0);
	sodium_bin2hex(digest.text, sizeof digest.text, hash, sizeof hash);
	return digest;
}

static bool renew(struct digest *kept, struct digest now)
{
	bool differs = *kept->text && strcmp(kept->text, now.text) != 0;

	*kept = now;
	return differs;
}

static void take(struct session *s, const json_t *changes)
{
	struct standing *st = s->standing;
	AUTO_JSON json_t *check = json_deep_copy(json_object_get(st->shown, "check"));
	bool checking = js_is(check, "result", "running");

	renew(&st->all, digest_of(changes, NULL));
	bool by_agent = renew(&st->agents, digest_of(changes, "user"));
	bool by_user = renew(&st->users, digest_of(changes, "agent"));

	/* A file that both have changed is in both digests, so it counts as the user's. */
	if (by_agent && !by_user && !checking)
		status_stir(s);
	if (by_user && checking)
		st->stirs++;
	status_set(s, "changes",
		   json_pack("{sI sI sI}", "files", total(changes, "file_count", "files"), "added",
			     total(changes, "added", "added"), "removed",
			     total(changes, "removed", "removed")));
	if (js_str(check, "digest", NULL)) {
		js_set_bool(check, "stale", !js_is(check, "digest", st->all.text));
		status_set(s, "check", mem_take(&check));
	}
	status_touch(s);
}

static void schedule(struct standing *st)
{
	if (st->counting)
		return;
	if (st->next)
		timer_start(st->recount, 0);
	else if (st->outdated && !evtimer_pending(st->recount, NULL))
		timer_start(st->recount, MAX(SETTLE_MS, clock_left(st->rested_at)));
}

static void on_counted(void *arg, json_t *reply)
{
	struct standing *st = *(struct standing **)arg;
	struct session *s = st->session;
	status_counted *done = st->counted;
	bool failed = json_object_get(reply, "error");

	st->counting = false;
	st->counted = NULL;
	st->rested_at = clock_ms() + REST_FACTOR * (clock_ms() - st->asked);
	if (failed)
		*st->all.text = '\0';
	else
		take(s, reply);
	schedule(st);
	if (done)
		done(s, failed ? NULL : st->all.text);
}

static void on_recount(UNUSED int fd, UNUSED short what, void *arg)
{
	struct session *s = arg;
	struct standing *st = s->standing;

	st->counting = true;
	st->outdated = false;
	st->counted = st->next;
	st->next = NULL;
	st->asked = clock_ms();
	control_call(s, "changes", json_pack("{si}", "from", 0), on_counted, &s->standing);
}

void status_count(struct session *s, status_counted *done)
{
	s->standing->next = done;
	s->standing->counted = NULL;
	schedule(s->standing);
}

void status_files_changed(struct session *s, const json_t *changes)
{
	struct standing *st = s->standing;

	if (!st || !st->tick)
		return;
	/* A new session's first list is from the start, and empty. */
	if (changes && !s->resumed && !*st->all.text && !st->outdated && !st->counting &&
	    !js_int(changes, "file_count", 0) && !js_int(changes, "from", 0)) {
		take(s, changes);
		return;
	}
	st->outdated = true;
	schedule(st);
}

const char *status_digest(const struct session *s)
{
	const struct standing *st = s->standing;

	return *st->all.text && !st->outdated && !st->counting ? st->all.text : NULL;
}

static void on_last_count(void *arg, json_t *reply)
{
	if (!json_object_get(reply, "error"))
		take((*(struct standing **)arg)->session, reply);
}

void totals_count(struct session *s)
{
	control_call(s, "changes", json_pack("{si}", "from", 0), on_last_count, &s->standing);
}

void totals_open(struct session *s)
{
	s->standing->recount = evtimer_new(s->loop, on_recount, s);
}

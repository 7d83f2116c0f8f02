/* Takes up an earlier run of the session: from its memory, or else in its agent's conversation. */
#include <string.h>
#include <unistd.h>

#include "backends/sandbox/saved.h"
#include "base/mem.h"
#include "base/timer.h"
#include "session/config/conversation.h"
#include "session/records/memories.h"
#include "session/supervisor/modules/checkpoints/memory.h"
#include "session/supervisor/modules/hibernation/private.h"

/* Removing a large image takes a moment, which the first keys should not wait for. */
enum { TIDY_MS = 500 };

/* These lead to the user's present login, and so are the waker's. */
static const char *const of_the_login[] = {
	"XDG_RUNTIME_DIR", "SSH_AUTH_SOCK", "DBUS_SESSION_BUS_ADDRESS",  "DISPLAY",
	"WAYLAND_DISPLAY", "XAUTHORITY",    "BELLGLASS_PASSPHRASE_FILE",
};

/* Before the broker takes the keys out of it. */
static struct secret *copy_environment(void)
{
	size_t size = 0;

	for (char **entry = environ; *entry; entry++)
		size += strlen(*entry) + 1;
	struct secret *copy = secret_new(NULL, size);
	char *to = (char *)copy->bytes;

	for (char **entry = environ; *entry; entry++)
		to = stpcpy(to, *entry) + 1;
	return copy;
}

int waking_save_environment(const struct session *s, struct err *e)
{
	const struct secret *all = s->hibernation->environment;
	json_t *variables = json_array();
	AUTO_JSON json_t *saved = json_pack("{so}", "variables", variables);

	/* What is left of the last waking would take this file with it. */
	if (s->hibernation->woke_from)
		memories_release(s->dir, s->hibernation->woke_from);
	js_drop(&s->hibernation->woke_from);
	for (size_t at = 0; at < all->size; at += strlen(secret_text(all) + at) + 1)
		json_array_append_new(variables, js_text(secret_text(all) + at));
	return memories_save(s->dir, MEMORIES_ENVIRONMENT, saved, e);
}

/* Whoever wakes the session may have another PATH, and none of its keys. */
static void restore_environment(struct session *s)
{
	struct err e;

	if (faccessat(s->dir, MEMORIES_ENVIRONMENT, F_OK, 0) < 0)
		return;
	AUTO_JSON json_t *saved = memories_load(s->dir, MEMORIES_ENVIRONMENT, &e);
	AUTO_STRV struct strv variables = { 0 };

	if (!saved) {
		session_notice(
			s, "the session gets this shell's variables in place of its own copy: %s",
			e.text);
		return;
	}
	js_to_strv(json_object_get(saved, "variables"), &variables);
	for (size_t i = 0; i < COUNT(of_the_login); i++)
		strv_setenv(&variables, of_the_login[i], getenv(of_the_login[i]));
	/* They stay for good, and the broker wipes them in place. */
	static struct strv kept;

	strv_add_all(&kept, variables.items);
	for (size_t i = 0; i < variables.count; i++)
		explicit_bzero(variables.items[i], strlen(variables.items[i]));
	environ = kept.items;
}

static int open_memory(struct session *s, int64_t id, struct err *e)
{
	if (!(s->plan.saved = memory_open(s, id, &s->remembered, e)))
		return -1;
	s->rows = (unsigned short)js_int(s->remembered, "rows", s->rows);
	s->cols = (unsigned short)js_int(s->remembered, "cols", s->cols);
	return 0;
}

static void restart_agent(struct session *s)
{
	if (!conversation_known(s->settings, CONVERSATION_RESUME, &s->command)) {
		if (s->waking)
			session_notice(s, "restarted %.80s from its beginning; the files are kept",
				       s->command.items[0]);
	} else if (conversation_command(s->settings, s->earlier, CONVERSATION_RESUME,
					&s->command)) {
		session_notice(s, "restarted the agent in its own conversation; programs that it "
				  "had started are gone");
	} else {
		session_notice(s, "restarted the agent without its first prompt, in a new "
				  "conversation: none of its own was found");
	}
}

/* Such a run has no agent, and leaves the session as hibernated as it was. */
static bool only_checks(const struct session *s)
{
	return settings_bool(s->settings, "check.only");
}

static int take_up(struct session *s, struct err *e)
{
	json_t *mark = json_object_get(s->earlier, "hibernated");

	if (s->waking && !mark)
		return err_set(e, 0, "session %s has been stopped meanwhile", s->name);
	/* A supervisor that was killed before it made the mark has left this. */
	if (!mark)
		unlinkat(s->dir, MEMORIES_ENVIRONMENT, 0);
	/* Until the agent runs, it is as hibernated as before. */
	json_object_set(s->record, "hibernated", mark);
	s->hibernation->evictions = js_int(mark, "evictions", 0);
	conversation_inherit(s->settings, s->record, s->earlier);
	memories_expire(s->dir, s->earlier, settings_number(s->settings, "checkpoint.keep"),
			INT64_MAX);
	if (s->waking)
		restore_environment(s);
	if (s->waking && !s->restarts)
		return open_memory(s, js_int(mark, "checkpoint", -1), e);
	/* A script that resumes a headless run gets that run again. */
	if (s->restarts && !only_checks(s) && (s->terminal || js_bool(s->earlier, "terminal")))
		restart_agent(s);
	return 0;
}

static int prepare(struct session *s, struct err *e)
{
	s->hibernation = xcalloc(1, sizeof *s->hibernation);
	js_set_bool(s->record, "terminal", s->terminal);
	if (s->earlier && take_up(s, e) < 0)
		return -1;
	if (s->terminal)
		s->hibernation->environment = copy_environment();
	return 0;
}

static void tidy(UNUSED int fd, UNUSED short what, void *arg)
{
	struct session *s = arg;

	if (s->hibernation->woke_from)
		memories_release(s->dir, s->hibernation->woke_from);
	js_drop(&s->hibernation->woke_from);
}

void waking_finish(struct session *s)
{
	struct hibernation *h = s->hibernation;
	struct err e;

	if (only_checks(s) || !(h->woke_from = json_copy(json_object_get(s->record, "hibernated"))))
		return;
	/* Memory that was not used stays, as a checkpoint's. */
	if (!s->plan.saved)
		js_set_bool(h->woke_from, "lasting", true);
	saved_free(mem_take(&s->plan.saved));
	if (memories_mark(s->dir, s->record, NULL, &e) < 0)
		session_notice(s, "%s", e.text);
	h->tidying = evtimer_new(s->loop, tidy, s);
	timer_start(h->tidying, TIDY_MS);
}

static void close_module(struct session *s)
{
	struct hibernation *h = s->hibernation;

	if (!h)
		return;
	tidy(-1, 0, s);
	saved_free(mem_take(&s->plan.saved));
	if (h->tidying)
		event_free(h->tidying);
	if (h->tick)
		event_free(h->tick);
	secret_free(h->environment);
	js_drop(&s->remembered);
	free(mem_take(&s->hibernation));
}

const struct module waking_module = { .prepare = prepare, .close = close_module };

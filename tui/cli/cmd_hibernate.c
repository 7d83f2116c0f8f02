#include "tui/cli/cmd_hibernate.h"

#include <poll.h>
#include <sys/inotify.h>

#include "base/fd.h"
#include "base/mem.h"
#include "session/records/memories.h"
#include "session/records/registry.h"
#include "tui/cli/cmd_vault.h"
#include "tui/cli/command.h"
#include "tui/cli/print.h"

enum { RECHECK_MS = 2000 };

static void say(const char *text)
{
	print_notice("%s", text);
}

struct client *hibernate_wake(const char *name, struct event_base *loop, struct settings *resuming,
			      struct err *e)
{
	struct wake how = { resuming, resuming != NULL, vault_before_start, say };

	return wake_open(name, loop, &how, e);
}

/* The record is replaced whenever the session wakes or is stopped. */
static void await_change(const char *name)
{
	struct err ignored;
	AUTO_FREE char *path = registry_path(name, &ignored);
	AUTO_FD int events = inotify_init1(IN_CLOEXEC);
	bool watched = path && inotify_add_watch(events, path, IN_MOVED_TO | IN_DELETE) >= 0;
	AUTO_JSON json_t *record = registry_find(name, &ignored);

	if (memories_mark_of(record))
		fd_wait(events, POLLIN, watched ? -1 : RECHECK_MS);
}

json_t *hibernate_await_end(const char *name, struct err *e)
{
	for (bool told = false;;) {
		AUTO_JSON json_t *record = registry_find(name, e);
		const json_t *mark = memories_mark_of(record);

		if (!record || (!mark && js_is(record, "state", "ended")))
			return mem_take(&record);
		if (mark && !js_bool(mark, "idle")) {
			if (!told)
				print_notice("session %s is hibernated; waiting until it has been "
					     "resumed and has ended",
					     name);
			told = true;
			await_change(name);
			continue;
		}
		/* Only one that hibernated by itself is woken, so a running one is merely joined.
		 */
		AUTO_CLIENT struct client *awake =
			mark ? hibernate_wake(name, NULL, NULL, e) : wake_join(record, NULL);

		if (mark && !awake)
			return NULL;
		while (awake && client_wait(awake) == 0)
			continue;
		json_decref(registry_wait(name, awake ? -1 : WAKE_RECHECK_MS, &(struct err){ 0 }));
	}
}

/* What a virtual machine has installed is on its saved disk, and only the guest can hand it out. */
int hibernate_stop(const json_t *record, struct err *e)
{
	const json_t *mark = memories_mark_of(record);
	const char *name = js_str(record, "name", "");
	struct err why = { 0 };

	if (js_bool(mark, "holds_layer") && json_object_get(mark, "checkpoint")) {
		AUTO_CLIENT struct client *awake = hibernate_wake(name, NULL, NULL, &why);

		if (awake) {
			json_decref(client_call(awake, "stop", NULL, &why));
			json_decref(registry_wait(name, -1, &why));
		} else {
			print_notice("what this session installed is not kept: %s", why.text);
		}
	}
	return memories_end(name, e);
}

void hibernate_report(const char *name, const json_t *mark)
{
	if (js_int(mark, "evictions", 0))
		print_notice("session %s has lost its pod; attach joins it in a new one", name);
	else if (json_object_get(mark, "checkpoint"))
		print_notice("session %s is hibernated, with its processes saved; attach, exec, "
			     "send or resume wakes it",
			     name);
	else
		print_notice("session %s is hibernated without its memory: its processes have "
			     "ended; attach, exec, send or resume restarts the agent",
			     name);
}

static int cmd_hibernate(const struct args *args, struct err *e)
{
	AUTO_JSON json_t *record = registry_find(args_word(args, 0), e);
	const char *name = js_str(record, "name", "");

	if (!record)
		return -1;
	if (!memories_mark_of(record)) {
		AUTO_JSON json_t *reply = client_call_once(
			name, "hibernate", json_pack("{sb}", "restart", args_has(args, "restart")),
			e);

		if (!reply)
			return -1;
	}
	AUTO_JSON json_t *after = registry_wait(name, -1, e);

	if (!after)
		return -1;
	if (memories_mark_of(after))
		hibernate_report(name, memories_mark_of(after));
	return 0;
}

static const struct flag flags[] = {
	{ "restart", NULL, "Save no memory: end the processes, and restart the agent at waking" },
	{ 0 },
};

const struct command hibernate_commands[] = {
	{ "hibernate", "[S]", "Save a session's memory and end its processes, until it is needed",
	  "bellglass hibernate shop-api", flags, .most = 1, .run = cmd_hibernate },
	{ 0 },
};

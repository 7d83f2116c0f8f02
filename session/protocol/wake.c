#include "session/protocol/wake.h"

#include <poll.h>
#include <string.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"
#include "session/config/conversation.h"
#include "session/config/saved_options.h"
#include "session/config/schema.h"
#include "session/protocol/start.h"
#include "session/records/memories.h"
#include "session/records/registry.h"
#include "session/records/sealed_command.h"

/* For another command that is waking it, or for its hibernation to be complete. */
enum { BUSY_MS = 600000 };

static void on_event(void *arg, const char *name, json_t *data)
{
	const struct wake *how = arg;

	if (how->notice && strcmp(name, "notice") == 0)
		how->notice(js_str(data, "text", ""));
}

/* e->code is ESTALE if the memory was refused. */
static struct client *start_once(struct start start, struct event_base *loop, struct wake *how,
				 struct err *e)
{
	AUTO_FD int vault_key = -1;
	struct jsonl_message reply;

	if (how->unlock && how->unlock(how->settings, &vault_key, e) < 0)
		return NULL;
	start.vault_key.fd = vault_key;
	AUTO_CLIENT struct client *c = client_start(start, how->settings, loop, e);

	if (!c)
		return NULL;
	client_listen(c, on_event, NULL, how);
	int result = client_started(c, &reply, e);

	client_listen(c, NULL, NULL, NULL);
	e->code = js_bool(reply.body, "refused") ? ESTALE : 0;
	jsonl_message_free(&reply);
	return result < 0 ? NULL : mem_take(&c);
}

static struct client *start_any(const json_t *mark, struct start start, struct event_base *loop,
				struct wake *how, struct err *e)
{
	struct client *c = NULL;

	if (json_object_get(mark, "checkpoint") &&
	    ((c = start_once(start, loop, how, e)) || e->code != ESTALE))
		return c;
	if (!json_object_get(mark, "checkpoint"))
		err_set(e, 0, "its supervisor was killed before the memory was saved");
	err_wrap(e, "the memory image of session %s is refused", start.name);
	if (!how->asked && !js_bool(mark, "restart") &&
	    !conversation_known(how->settings, CONVERSATION_RESUME, &start.command)) {
		err_hint(e, "its files are kept, and `bellglass resume %s` runs its command anew",
			 start.name);
		return NULL;
	}
	if (how->notice && !js_bool(mark, "restart"))
		how->notice(e->text);
	*e = (struct err){ 0 };
	start.restarts = true;
	return start_once(start, loop, how, e);
}

static struct client *wake(const json_t *record, struct event_base *loop, struct wake how,
			   struct err *e)
{
	AUTO_FREE char *workspace = js_bytes(json_object_get(record, "workspace"));
	AUTO_SETTINGS struct settings *own = how.settings ? NULL : session_settings();
	AUTO_STRV struct strv command = { 0 };
	const json_t *mark = memories_mark_of(record);

	js_to_strv(json_object_get(record, "command"), &command);
	if (!workspace || !command.count) {
		err_set(e, 0, "the session's record is damaged");
		return NULL;
	}
	if (command_is_lost(record)) {
		err_set(e, 0,
			"its command was sealed with a local key that is lost; give it again "
			"to `bellglass resume`");
		return NULL;
	}
	how.settings = own ? own : how.settings;
	if ((own && saved_options_load(own, record, e) < 0) ||
	    settings_load(how.settings, workspace, command.items[0], e) < 0)
		return NULL;
	struct start start = { .mode = START_WAKE,
			       .name = js_str(record, "name", ""),
			       .workspace = workspace,
			       .command = command,
			       .headless = js_bool(mark, "headless"),
			       .terminal = true,
			       .rows = 24,
			       .cols = 80 };

	return start_any(mark, start, loop, &how, e);
}

/* A supervisor that is older than hibernation refuses the call, and is awake all the same. */
static bool attend(struct client *c)
{
	struct err why;
	AUTO_JSON json_t *reply = client_call(c, "wake", NULL, &why);

	return reply || strstr(why.text, "no operation");
}

struct client *wake_join(const json_t *record, struct event_base *loop)
{
	AUTO_CLIENT struct client *c = client_connect(record, loop);

	return c && attend(c) ? mem_take(&c) : NULL;
}

static bool is_running(const char *name)
{
	AUTO_JSON json_t *record = registry_find(name, &(struct err){ 0 });

	return js_is(record, "state", "running");
}

struct client *wake_open(const char *name, struct event_base *loop, const struct wake *how,
			 struct err *e)
{
	AUTO_FREE char *found = NULL;

	for (int64_t deadline = clock_ms() + BUSY_MS; clock_left(deadline);
	     poll(NULL, 0, WAKE_RECHECK_MS)) {
		AUTO_JSON json_t *record = registry_find(found ? found : name, e);
		AUTO_CLIENT struct client *c = NULL;

		if (!record)
			return NULL;
		found = found ? found : xstrdup(js_str(record, "name", ""));
		if (memories_mark_of(record)) {
			if ((c = wake(record, loop, *how, e)))
				attend(c);
			if (c || !is_running(found))
				return mem_take(&c);
			*e = (struct err){ 0 };
		} else if (js_is(record, "state", "ended")) {
			return client_open(found, loop, e);
		} else if ((c = wake_join(record, loop))) {
			return mem_take(&c);
		}
	}
	err_set(e, 0, "session %s is running, but does not answer", found);
	return NULL;
}

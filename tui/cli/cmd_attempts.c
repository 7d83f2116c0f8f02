#include "tui/cli/cmd_attempts.h"

#include <string.h>

#include "base/fd.h"
#include "base/mem.h"
#include "secrets/secret.h"
#include "session/protocol/client.h"
#include "session/records/registry.h"
#include "session/records/writable.h"
#include "session/upkeep/upkeep.h"
#include "tui/cli/cmd_vault.h"
#include "tui/cli/command.h"
#include "tui/cli/print.h"
#include "tui/remote/serving.h"

/* Sessions that are alike have the same to say. */
static void on_event(void *said, const char *name, json_t *data)
{
	const char *text = js_str(data, "text", "");

	if (strcmp(name, "notice") != 0 || strv_has(said, text))
		return;
	strv_add(said, text);
	print_notice("%s", text);
}

static struct client *begin(const struct settings *settings, struct start start,
			    const struct secret *key, struct err *e)
{
	AUTO_FD int vault_key = key ? secret_pipe(key, e) : -1;

	if (key && vault_key < 0)
		return NULL;
	start.vault_key.fd = vault_key;
	start.headless = settings_bool(settings, "session.headless");
	start.terminal = true;
	start.rows = 24;
	start.cols = 80;
	return client_start(start, settings, NULL, e);
}

/* Returns 0, or the status to exit with. */
static int await(struct client *client, struct strv *said, struct strv *names, struct err *e)
{
	struct jsonl_message reply;

	client_listen(client, on_event, NULL, said);
	int status = client_started(client, &reply, e) < 0
			     ? (int)js_int(reply.body, "status", EXIT_BELLGLASS)
			     : 0;

	if (status == 0) {
		strv_add(names, client_name(client));
		serving_started(client);
	}
	jsonl_message_free(&reply);
	return status;
}

static int forget(const char *name, struct err *e)
{
	AUTO_JSON json_t *ended = registry_wait(name, -1, e);
	AUTO_FD int lock = ended ? registry_lock(name, e) : -1;

	return lock < 0 || upkeep_forget(name, e) < 0 ? -1 : registry_remove(name, e);
}

/* They are staged, so nothing of theirs has reached the workspace. */
static void take_back(struct client **clients, size_t count, const struct strv *names)
{
	struct err e;

	for (size_t i = 0; i < count; i++)
		if (clients[i] && strv_has(names, client_name(clients[i])))
			json_decref(client_call(clients[i], "stop", NULL, &e));
	for (size_t i = 0; i < names->count; i++)
		if (forget(names->items[i], &e) < 0)
			print_notice("session %s is left: %s", names->items[i], e.text);
}

static int by_number(const void *a, const void *b)
{
	return strverscmp(*(char *const *)a, *(char *const *)b);
}

static int start_all(const struct settings *settings, struct start start, size_t count,
		     const struct secret *key, struct strv *names, struct err *e)
{
	AUTO_FREE struct client **clients = xcalloc(count, sizeof(struct client *));
	AUTO_STRV struct strv said = { 0 };
	const char *stem = start.name;
	int status = 0;

	for (size_t i = 0; i < count && !status; i++) {
		AUTO_FREE char *name = stem ? xasprintf("%s-%zu", stem, i + 1) : NULL;

		start.name = name;
		status = (clients[i] = begin(settings, start, key, e)) ? 0 : EXIT_BELLGLASS;
	}
	for (size_t i = 0; i < count && clients[i]; i++) {
		int own = await(clients[i], &said, names, status ? &(struct err){ 0 } : e);

		status = status ? status : own;
	}
	if (status)
		take_back(clients, count, names);
	for (size_t i = 0; i < count; i++)
		client_close(clients[i]);
	return status;
}

int attempts_start(struct settings *settings, struct start start, size_t count, struct strv *names,
		   struct err *e)
{
	AUTO_FD int vault_key = -1;

	writable_note(start.workspace);
	if (settings_add(settings, "checkpoint.staged", "true", FROM_OPTION, "-n", e) < 0 ||
	    vault_before_start(settings, &vault_key, e) < 0)
		return EXIT_BELLGLASS;
	AUTO_SECRET struct secret *key =
		vault_key < 0 ? NULL : secret_read(vault_key, "the vault's key", SECRET_MAX, e);
	int status = vault_key >= 0 && !key ? EXIT_BELLGLASS
					    : start_all(settings, start, count, key, names, e);

	if (status && names->count)
		err_wrap(e, "%zu of the %zu sessions could not start, so none was kept",
			 count - names->count, count);
	if (!status)
		qsort(names->items, names->count, sizeof *names->items, by_number);
	return status;
}

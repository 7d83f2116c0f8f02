#include "session/upkeep/upkeep.h"

#include <event2/event.h>
#include <string.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/ipc/helper.h"
#include "base/mem.h"
#include "base/paths.h"
#include "secrets/local_key.h"
#include "session/guard/record/log.h"
#include "session/records/registry.h"
#include "session/records/store_record.h"
#include "session/worker/messages.h"

struct run {
	struct helper *worker;
	const struct upkeep *request;
	struct upkeep_result *result;
	struct err *error;
	int status; /* 1 until it is over. */
};

static void on_result(void *arg, struct message *reply, const struct err *why)
{
	struct run *r = arg;

	if (reply)
		*r->result = *(struct upkeep_result *)reply->body;
	else if (r->status > 0)
		*r->error = *why;
	r->status = reply ? 0 : -1;
}

static int on_started(void *arg, UNUSED struct err *e)
{
	struct run *r = arg;

	channel_call(helper_channel(r->worker), MESSAGE_AT(upkeep, r->request),
		     upkeep_result_layout, -1, on_result, r);
	return 0;
}

static void on_failed(void *arg, const struct err *why)
{
	struct run *r = arg;

	*r->error = *why;
	r->status = -1;
}

/* Its key can be read only once, so no second worker is started. */
static void on_lost(void *arg, const char *why)
{
	struct run *r = arg;

	helper_retire(r->worker);
	if (r->status > 0)
		r->status = err_set(r->error, 0, "the checkpoint worker %s; try again", why);
}

static int run(const struct upkeep *request, struct upkeep_result *result, struct err *e)
{
	static const struct helper_spec spec = { "bellglass-worker", "the checkpoint worker",
						 .started = on_started, .lost = on_lost,
						 .failed = on_failed };
	struct run r = { .request = request, .result = result, .error = e, .status = 1 };
	struct event_base *loop = event_base_new();

	if (!loop)
		return err_set(e, errno, "make an event loop");
	if (helper_start(&r.worker, loop, &spec, &r, e) < 0)
		r.status = -1;
	while (r.status > 0)
		helper_pump(r.worker, -1);
	helper_free(r.worker);
	event_base_dispatch(loop); /* Reaps it. */
	event_base_free(loop);
	return r.status;
}

int upkeep_forget(const char *name, struct err *e)
{
	AUTO_JSON json_t *record = store_record_load(name, e);

	/* Checkpoints that nothing names any more expire by their age. */
	if (!record)
		return 0;
	AUTO_FREE char *store = store_record_path(record, e);
	struct upkeep request = { store, js_str(record, "key", ""), .local_key.fd = -1 };

	return store ? run(&request, &(struct upkeep_result){ 0 }, e) : -1;
}

/* Adds a session's change log, if its checkpoints are in the request's store. */
static void add_log(struct upkeep *request, const json_t *session)
{
	struct err e = { 0 };
	AUTO_JSON json_t *record = store_record_load(js_str(session, "name", ""), &e);
	AUTO_FREE char *store = record ? store_record_path(record, &e) : NULL;
	AUTO_FREE char *dir = registry_path(js_str(session, "name", ""), &e);

	if (store && dir && strcmp(store, request->store) == 0)
		request->logs[request->log_count++] =
			(struct upkeep_log){ xasprintf("%s/" LOG_DIRECTORY, dir),
					     xstrdup(js_str(record, "key", "")),
					     js_is(session, "state", "running") };
}

static json_t *collect(struct upkeep request, struct err *e)
{
	AUTO_JSON json_t *sessions = registry_list(e);
	AUTO_SECRET struct secret *key = local_key_load(e);
	AUTO_FD int pipe = request.local_key.fd = key ? secret_pipe(key, e) : -1;
	struct upkeep_result done = { 0 };

	request.logs = xcalloc(json_array_size(sessions) + 1, sizeof *request.logs);
	for (size_t i = 0; i < json_array_size(sessions); i++)
		add_log(&request, json_array_get(sessions, i));
	int status = pipe < 0 ? -1 : run(&request, &done, e);

	for (size_t i = 0; i < request.log_count; i++) {
		free(request.logs[i].path);
		free(request.logs[i].history);
	}
	free(request.logs);
	if (status < 0)
		return json_pack("{so}", "error", js_text(e->text));
	return json_pack("{sI sI sI}", "removed", (json_int_t)done.removed, "freed",
			 (json_int_t)done.freed, "size", (json_int_t)done.size);
}

json_t *upkeep_collect(int64_t keep_ms, int64_t max_size, struct err *e)
{
	AUTO_FREE char *stores = paths_make(PATHS_STATE, "stores", e);
	AUTO_STRV struct strv names = { 0 };

	if (!stores || (dir_list_path(stores, &names) < 0 && err_set(e, errno, "list %s", stores)))
		return NULL;
	json_t *results = json_array();

	registry_upgrade();
	upkeep_sweep();
	strv_sort(&names);
	for (size_t i = 0; i < names.count; i++) {
		AUTO_FREE char *path = xasprintf("%s/%s", stores, names.items[i]);
		json_t *result = collect((struct upkeep){ path, .keep_ms = keep_ms,
							  .max_store = (uint64_t)max_size },
					 e);

		js_set_text(result, "store", path);
		json_array_append_new(results, result);
	}
	return results;
}

#include "session/records/status_record.h"

#include "base/fd.h"
#include "base/mem.h"
#include "base/paths.h"
#include "session/records/registry.h"
#include "session/records/sealed_command.h"
#include "session/records/store_record.h"

enum { VERSION = 1 };

json_t *status_record_load(int dir, struct err *e)
{
	json_t *status = js_load(dir, STATUS_RECORD_FILE, VERSION, e);

	json_object_del(status, "version");
	return status;
}

int status_record_save(int dir, const json_t *status, struct err *e)
{
	AUTO_JSON json_t *stored = json_deep_copy(status);
	json_t *blanked = command_blank(json_object_get(status, "task"));

	if (blanked)
		json_object_set_new(stored, "task", blanked);
	js_set_int(stored, "version", VERSION);
	return js_save(dir, STATUS_RECORD_FILE, stored, false, e);
}

/* What the other files say of a session that has no status. */
static json_t *infer(const json_t *record)
{
	AUTO_JSON json_t *store = store_record_load(js_str(record, "name", ""), &(struct err){ 0 });
	AUTO_FREE char *program = js_bytes(json_array_get(json_object_get(record, "command"), 0));

	return json_pack("{so sb}", "agent", js_text(program ? paths_last(program) : NULL),
			 "staged", js_bool(store, "staged"));
}

/* A supervisor that was killed has left its last words standing. */
static void add_ending(json_t *record)
{
	json_t *check = json_object_get(record, "check");

	js_set_text(record, "activity", json_object_get(record, "hibernated") ? "idle" : "done");
	js_set_text(record, "since", js_str(record, "ended", js_str(record, "since", NULL)));
	js_set_int(record, "requests", 0);
	if (js_is(check, "result", "running"))
		js_set_text(check, "result", "stopped");
}

void status_record_add(json_t *record)
{
	static const char *const members[] = { "activity", "since",    "agent",   "task",
					       "branch",   "staged",   "changes", "tokens",
					       "check",    "requests", "host" };
	struct err ignored;
	AUTO_FD int dir = registry_open(record, &ignored);
	AUTO_JSON json_t *status = dir < 0 ? NULL : status_record_load(dir, &ignored);

	if (!status)
		status = infer(record);
	for (size_t i = 0; i < COUNT(members); i++) {
		json_t *value = json_object_get(status, members[i]);

		json_object_set(record, members[i], value ? value : json_null());
	}
	if (js_is(record, "state", "ended"))
		add_ending(record);
}

/* The file in a session's directory that says where its checkpoints are. */
#pragma once

#include "base/js.h"

/* {version, store, key, staged, repository, shared, idle, idle_since} */
#define STORE_RECORD_FILE "workspace.json"

json_t *store_record_new(const char *workspace, bool staged);

/* Notes that the staged tree of that name is an overlay. */
void store_record_share(json_t *record, const char *tree);

/* By the session's name. e->code is ENOENT if it has none. */
json_t *store_record_load(const char *name, struct err *e);

/* The path of the store that it names, to be freed. */
char *store_record_path(const json_t *record, struct err *e);

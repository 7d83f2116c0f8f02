#include "session/records/carried.h"

#include <errno.h>
#include <fcntl.h>

#include "base/js.h"
#include "base/mem.h"
#include "base/paths.h"

enum { VERSION = 1 };

int carried_load(const char *project, struct carried *out, struct err *e)
{
	AUTO_FREE char *below = xasprintf("carried/%s.json", project);
	AUTO_FREE char *path = paths_of(PATHS_STATE, below, e);
	AUTO_JSON json_t *record = path ? js_load(AT_FDCWD, path, VERSION, e) : NULL;

	if (!record)
		return e->code == ENOENT ? 0 : -1;
	js_to_strv(json_object_get(record, "missed"), &out->missed);
	js_to_strv(json_object_get(record, "followed"), &out->followed);
	return 0;
}

int carried_save(const char *project, const struct carried *c, struct err *e)
{
	AUTO_FREE char *folder = paths_make(PATHS_STATE, "carried", e);
	AUTO_FREE char *path = folder ? xasprintf("%s/%s.json", folder, project) : NULL;
	AUTO_JSON json_t *record =
		json_pack("{si so so}", "version", VERSION, "missed", js_texts(c->missed.items),
			  "followed", js_texts(c->followed.items));

	return path ? js_save(AT_FDCWD, path, record, true, e) : -1;
}

void carried_free(struct carried *c)
{
	strv_free(&c->missed);
	strv_free(&c->followed);
}

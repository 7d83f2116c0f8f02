/* Asking runsc for its flags takes a tenth of a sandbox's start, so the answer is cached. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "backends/rows/oci/gvisor.h"
#include "base/child.h"
#include "base/mem.h"
#include "base/paths.h"

enum { CACHE_VERSION = 1 };

static int ask(char *engine, struct runsc_features *has, struct err *e)
{
	AUTO_BUF struct buf said = { 0 };
	struct child_job job = { .argv = (char *[]){ engine, "flags", NULL },
				 .out = &said,
				 .errors = &said };
	int status = child_run(&job, e);

	if (status > 0)
		return err_set(e, 0, "%s failed with status %d; the engine said: %.300s", engine,
			       status, buf_text(&said));
	has->directfs = strstr(buf_text(&said), "-directfs");
	has->disconnects = strstr(buf_text(&said), "-net-disconnect-ok");
	return status;
}

int runsc_features(char *engine, struct runsc_features *has, struct err *e)
{
	struct stat st = { 0 };
	struct err why = { 0 };

	stat(engine, &st);
	AUTO_FREE char *key = xasprintf("%ju %jd %jd", (uintmax_t)st.st_ino, (intmax_t)st.st_size,
					(intmax_t)st.st_ctime);
	AUTO_FREE char *dir = paths_make(PATHS_CACHE, NULL, &why);
	AUTO_FREE char *path = dir ? xasprintf("%s/runsc.json", dir) : NULL;
	AUTO_JSON json_t *cached = path ? js_load(AT_FDCWD, path, CACHE_VERSION, &why) : NULL;
	bool ours = path && (cached || why.code == ENOENT);

	if (js_is(cached, "program", key)) {
		*has = (struct runsc_features){ js_bool(cached, "directfs"),
						js_bool(cached, "disconnects") };
		return 0;
	}
	if (ask(engine, has, e) < 0)
		return -1;
	AUTO_JSON json_t *fresh =
		json_pack("{si ss sb sb}", "version", CACHE_VERSION, "program", key, "directfs",
			  has->directfs, "disconnects", has->disconnects);

	if (ours)
		js_save(AT_FDCWD, path, fresh, false, &why);
	return 0;
}

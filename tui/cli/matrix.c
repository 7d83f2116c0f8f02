#include "tui/cli/matrix.h"

#include <fcntl.h>
#include <string.h>
#include <sys/un.h>

#include "backends/image/image.h"
#include "backends/plan/pod_options.h"
#include "base/child.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/config/schema.h"
#include "session/records/journal_reader.h"
#include "session/records/writable.h"

enum { SESSION_MS = 10 * 60 * 1000, SAVED_MAX = 4 << 20 };

struct matrix {
	char *program, *root, *workspace, *transport;
	struct strv env;
	int docker; /* A socket that stands for Docker's. */
	unsigned sessions;
};

static int plant(const char *home, const char *name, struct err *e)
{
	AUTO_FREE char *path = xasprintf("%s/%s", home, name);
	AUTO_FREE char *dir = paths_parent(path);

	if (file_make_dirs(AT_FDCWD, dir, 0700, e) < 0)
		return -1;
	return file_replace(AT_FDCWD, path, "canary\n", 7, false, e);
}

static int plant_docker(struct matrix *m, struct err *e)
{
	struct sockaddr_un at = { .sun_family = AF_UNIX };
	AUTO_FREE char *path = xasprintf("%s/docker.sock", m->root);
	AUTO_FREE char *url = xasprintf("unix://%s", path);

	text_copy(at.sun_path, sizeof at.sun_path, path);
	m->docker = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (m->docker < 0 || bind(m->docker, (struct sockaddr *)&at, sizeof at) < 0)
		return err_set(e, errno, "make %s", path);
	strv_setenv(&m->env, "DOCKER_HOST", url);
	return 0;
}

/* The cache is the user's own, so that a machine's boot files are made once. */
static int furnish(struct matrix *m, struct err *e)
{
	static const char *const canaries[] = { ".ssh/id_canary", ".aws/credentials",
						".kube/config", "project/README" };
	AUTO_FREE char *home = xasprintf("%s/home", m->root);
	AUTO_FREE char *cache = paths_of(PATHS_CACHE, NULL, e);
	AUTO_FREE char *caches = cache ? paths_parent(cache) : NULL;

	m->workspace = xasprintf("%s/project", home);
	strv_setenv(&m->env, "HOME", home);
	strv_setenv(&m->env, "PATH", getenv("PATH"));
	writable_export(&m->env);
	strv_setenv(&m->env, "XDG_CACHE_HOME", caches);
	strv_setenv(&m->env, "XDG_RUNTIME_DIR", m->root);
	strv_setenv(&m->env, "KATA_CONF_FILE", getenv("KATA_CONF_FILE"));
	for (size_t i = 0; i < COUNT(canaries); i++)
		if (plant(home, canaries[i], e) < 0)
			return -1;
	return plant_docker(m, e);
}

static struct matrix *make_in(const char *folder, const char *transport, struct err *e)
{
	struct matrix *m = xcalloc(1, sizeof *m);
	AUTO_FREE char *root = xasprintf("%s/bellglass-matrix-XXXXXX", folder);

	m->docker = -1;
	m->transport = xstrdup(transport);
	m->program = realpath("/proc/self/exe", NULL);
	m->root = m->program && mkdtemp(root) ? realpath(root, NULL) : NULL;
	if (!m->root)
		err_set(e, errno, "make a throw-away home in %s", folder);
	if (m->root && furnish(m, e) == 0)
		return m;
	matrix_free(m);
	return NULL;
}

struct matrix *matrix_new(const char *transport, struct err *e)
{
	return make_in("/tmp", transport, e);
}

void matrix_free(struct matrix *m)
{
	struct err ignored;

	if (!m)
		return;
	if (m->root)
		file_remove_tree(AT_FDCWD, m->root, &ignored);
	fd_drop(&m->docker);
	strv_free(&m->env);
	free(m->program);
	free(m->root);
	free(m->workspace);
	free(m->transport);
	free(m);
}

static bool find_isolation(void *found, json_t *entry)
{
	if (!js_is(entry, "type", "isolation"))
		return true;
	*(json_t **)found = json_incref(entry);
	return false;
}

static json_t *read_isolation(const struct matrix *m, const char *name, struct err *e)
{
	AUTO_FREE char *path =
		xasprintf("%s/home/.local/state/bellglass/sessions/%s", m->root, name);
	AUTO_FD int dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	json_t *found = NULL;

	if (journal_read(dir, find_isolation, &found, e) == 0 && !found)
		err_set(e, 0, "its session recorded no measurement");
	json_object_del(found, "seq");
	json_object_del(found, "type");
	return found;
}

static json_t *run_session(struct matrix *m, const struct backend_ops *row, unsigned weaken,
			   struct err *e)
{
	AUTO_FREE char *name = xasprintf("matrix-%u", ++m->sessions);
	AUTO_JSON json_t *words = weaken_words(weaken);
	AUTO_STRV struct strv argv = { 0 };
	AUTO_BUF struct buf said = { 0 };

	strv_add_all(&argv, (char *[]){ m->program, "--headless", "--name", name, "--row", NULL });
	strv_add(&argv, backend_name(row));
	strv_addf(&argv, "--transport=%s", m->transport);
	for (size_t i = 0; i < json_array_size(words); i++)
		strv_addf(&argv, "--weaken=%s", json_string_value(json_array_get(words, i)));
	strv_add_all(&argv, (char *[]){ "--", "true", NULL });
	int status = child_run(&(struct child_job){ .argv = argv.items,
						    .env = m->env.items,
						    .dir = m->workspace,
						    .errors = &said,
						    .timeout_ms = SESSION_MS },
			       e);

	if (status > 0) {
		const char *why = said.len ? text_trim(said.data) : "its session failed";
		const char *line = strrchr(why, '\n');

		why = line ? line + 1 : why;
		err_set(e, 0, "%s",
			why + (text_starts(why, "bellglass: ") ? strlen("bellglass: ") : 0));
	}
	return status == 0 ? read_isolation(m, name, e) : NULL;
}

/* Nothing is made in a cluster unless the config shows that the user runs sessions there. */
static json_t *try_elsewhere(const struct backend_ops *row, const struct settings *settings,
			     struct err *e)
{
	if (settings_text(settings, "kubernetes.image") ||
	    strcasecmp(settings_text(settings, "sandbox.row"), backend_name(row)) == 0)
		return matrix_try(row, settings, e);
	err_set(e, 0, "to measure a pod in your cluster, set kubernetes.image");
	return NULL;
}

json_t *matrix_measure(struct matrix *m, const struct backend_ops *row,
		       const struct settings *settings, unsigned weaken)
{
	struct err e = { 0 };
	AUTO_JSON json_t *before = NULL, *after = NULL;

	weaken &= backend_elsewhere(row) ? 0 : backend_weakens(row);
	if (backend_available(row, &e) == 0)
		before = backend_elsewhere(row) ? try_elsewhere(row, settings, &e)
						: run_session(m, row, 0, &e);
	after = before && weaken ? run_session(m, row, weaken, &e) : json_incref(before);
	json_t *result = json_pack("{si ss ss ss sb so sn sn sn sn sn}", "version", MATRIX_VERSION,
				   "time", clock_stamp(clock_wall_ms()).text, "row",
				   backend_name(row), "summary", backend_summary(row), "available",
				   after != NULL, "reason", js_text(after ? NULL : e.text),
				   "engine", "filesystem", "network", "kernel", "privilege");

	json_object_update(result, after);
	if (after && weaken)
		json_object_set(result, "before", before);
	return result;
}

static bool shapes_sandbox(const char *key)
{
	static const char *const starts[] = { "limit.",         "vm.",           "sandbox.ro",
					      "sandbox.rw",     "sandbox.image", "sandbox.network",
					      "sandbox.weaken", "kubernetes." };

	for (size_t i = 0; i < COUNT(starts); i++)
		if (text_starts(key, starts[i]))
			return strcmp(key, "sandbox.row") != 0;
	return false;
}

static void write_setting(struct buf *out, const struct setting *s)
{
	AUTO_FREE char *here = realpath(".", NULL);
	AUTO_FREE char *value = here && strcmp(s->key, "sandbox.image") == 0
					? image_source(s->value, here, false)
					: xstrdup(s->value);
	int section = (int)strcspn(s->key, ".");

	buf_printf(out, "[%.*s]\n%s = \"", section, s->key, s->key + section + 1);
	for (const char *c = value; *c; c++)
		buf_printf(out, "%s%c", strchr("\"\\\n", *c) ? "\\" : "", *c == '\n' ? 'n' : *c);
	buf_puts(out, "\"\n");
}

/* As a file, because an option that a row does not heed is an error, and a key is not. */
static int configure(const struct matrix *m, const struct settings *settings, struct err *e)
{
	AUTO_FREE char *dir = xasprintf("%s/home/.config/bellglass", m->root);
	AUTO_FREE char *path = xasprintf("%s/config", dir);
	AUTO_BUF struct buf text = { 0 };

	for (const struct setting *s = NULL; (s = settings_next(settings, NULL, s));)
		if (shapes_sandbox(s->key))
			write_setting(&text, s);
	if (file_make_dirs(AT_FDCWD, dir, 0700, e) < 0)
		return -1;
	return file_replace(AT_FDCWD, path, buf_text(&text), text.len, false, e);
}

/* kubectl has to log in as the user, which may take any of the user's variables. */
static void lend_login(struct matrix *m)
{
	AUTO_FREE char *home = paths_home(&(struct err){ 0 });

	for (char **item = environ; *item; item++) {
		AUTO_FREE char *name = xstrndup(*item, strcspn(*item, "="));

		if (!text_starts(name, "XDG_") && !strv_getenv(&m->env, name))
			strv_add(&m->env, *item);
	}
	strv_setenv(&m->env, POD_HOME_VARIABLE, home);
}

json_t *matrix_try(const struct backend_ops *row, const struct settings *settings, struct err *e)
{
	/* --io needs a disk, which /tmp often is not. */
	struct matrix *m = make_in(settings_text(settings, "limit.io") ? "/var/tmp" : "/tmp",
				   settings_text(settings, "sandbox.transport"), e);
	AUTO_FREE char *data = m ? paths_of(PATHS_DATA, NULL, e) : NULL;
	AUTO_FREE char *above = data ? paths_parent(data) : NULL;
	json_t *measured = NULL;

	if (above && settings_text(settings, "sandbox.image"))
		strv_setenv(&m->env, "XDG_DATA_HOME", above);
	if (above && backend_elsewhere(row))
		lend_login(m);
	if (above && configure(m, settings, e) == 0)
		measured = run_session(m, row, 0, e);
	matrix_free(m);
	return measured;
}

static int check_saved(json_t *rows, struct err *e)
{
	json_t *row;
	size_t i;

	if (!json_array_size(rows))
		return err_set(e, 0,
			       "it is not a list of rows; save one with `bellglass matrix --json`");
	json_array_foreach (rows, i, row) {
		if (!js_str(row, "row", NULL))
			return err_set(e, 0, "entry %zu names no row", i + 1);
		if (js_int(row, "version", MATRIX_VERSION) > MATRIX_VERSION)
			return err_set(e, 0, "a newer bellglass saved it; upgrade to show it");
		js_set_bool(row, "recorded", true);
	}
	return 0;
}

json_t *matrix_load(const char *path, struct err *e)
{
	AUTO_BUF struct buf text = { 0 };
	json_error_t fault;

	if (file_read(AT_FDCWD, path, SAVED_MAX, &text, e) < 0 || text_accept(path, &text, e) < 0)
		return NULL;
	AUTO_JSON json_t *rows = json_loadb(buf_text(&text), text.len, 0, &fault);

	if (!rows)
		err_set(e, 0, "%s:%d: %s; save a matrix with `bellglass matrix --json`", path,
			fault.line, fault.text);
	else if (check_saved(rows, e) < 0)
		err_wrap(e, "%s", path);
	else
		return mem_take(&rows);
	return NULL;
}

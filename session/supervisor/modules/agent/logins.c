#include "session/supervisor/modules/agent/logins.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "session/records/project.h"
#include "session/supervisor/modules/agent/home.h"
#include "session/supervisor/modules/agent/seed.h"
#include "session/supervisor/modules/mounts/state.h"

enum { LOGIN_MAX = 256 << 10 };

/* One side's file. An empty shared one records a logout. */
struct copy {
	int dir;
	char *name;
	struct buf text;
	int64_t changed; /* By the inode's own time, which the agent cannot set. 0 if missing. */
};

static void copy_free(struct copy *c)
{
	fd_drop(&c->dir);
	free(c->name);
	if (c->text.data)
		explicit_bzero(c->text.data, c->text.len);
	buf_free(&c->text);
}
#define AUTO_COPY __attribute__((cleanup(copy_free)))

static int copy_read(struct copy *c, struct err *e)
{
	struct stat st;

	if (fstatat(c->dir, c->name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return 0;
	c->changed = st.st_ctim.tv_sec * INT64_C(1000000000) + st.st_ctim.tv_nsec;
	return file_read_beneath(c->dir, c->name, LOGIN_MAX, &c->text, e);
}

static int copy_write(const struct copy *to, const struct copy *from, struct err *e)
{
	return file_replace(to->dir, to->name, buf_text(&from->text), from->text.len, false, e);
}

static int open_shared(const struct session *s, const char *path, struct copy *c, struct err *e)
{
	const char *profile = settings_text(s->settings, "agent.profile");
	AUTO_FREE char *folder = paths_make(PATHS_STATE, "logins", e);
	AUTO_FREE char *label = xasprintf("%s/%s", profile ? profile : "none", path);

	if (!folder)
		return -1;
	c->name = project_name_for(label);
	c->dir = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return c->dir < 0 ? err_set(e, errno, "open %s", folder) : copy_read(c, e);
}

static int exchange(struct session *s, int home, const char *path, bool ending, struct err *e)
{
	AUTO_COPY struct copy own = {
		home_open_parent(home, path, e), xstrdup(paths_last(path)), { 0 }, 0
	};
	AUTO_COPY struct copy shared = { .dir = -1 };
	bool had = strv_has(&s->setup->logins, path);

	if (own.dir < 0 || copy_read(&own, e) < 0 || open_shared(s, path, &shared, e) < 0)
		return -1;
	if (seed_touches(own.dir, own.name))
		return 0;

	bool outward = own.changed > shared.changed || (had && !own.changed);

	if (!ending && (outward ? own.text.len : shared.text.len))
		strv_add(&s->setup->logins, path);
	if (strcmp(buf_text(&own.text), buf_text(&shared.text)) == 0)
		return 0;
	if (outward)
		return copy_write(&shared, &own, e);
	if (ending)
		return 0;
	return shared.text.len ? copy_write(&own, &shared, e)
			       : file_remove_tree(own.dir, own.name, e);
}

/* A login that does not carry over is a nuisance, not a reason to stop. */
static void exchange_all(struct session *s, bool ending)
{
	const struct setting *it = settings_next(s->settings, "home.login", NULL);
	const char *source = it ? home_source(&s->plan) : NULL;
	AUTO_FD int home = source ? open(source, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
	struct err e;

	for (; home >= 0 && it; it = settings_next(s->settings, "home.login", it))
		if (exchange(s, home, it->value, ending, &e) < 0)
			session_notice(s, "the login in ~/%s is not shared with other projects: %s",
				       it->value, e.text);
}

void logins_start(struct session *s)
{
	exchange_all(s, false);
}

void logins_finish(struct session *s)
{
	exchange_all(s, true);
}

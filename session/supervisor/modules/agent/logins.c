/*
 * An agent's logins, shared by all the projects that use its profile. Each is copied in at the
 * start. It is copied back at the end only if it has changed, and by a login that passed the gate.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "secrets/secret.h"
#include "session/records/project.h"
#include "session/supervisor/modules/agent/private.h"
#include "session/supervisor/modules/broker/login.h"

enum way { INWARD, OUTWARD, OUTWARD_TRUSTED };

char *logins_shared_path(const struct session *s, const char *path, struct err *e)
{
	const char *profile = settings_text(s->settings, "agent.profile");
	AUTO_FREE char *folder = paths_make(PATHS_STATE, "logins", e);
	AUTO_FREE char *label = xasprintf("%s/%s", profile ? profile : "none", path);
	AUTO_FREE char *name = project_name_for(label);

	return folder ? xasprintf("%s/%s", folder, name) : NULL;
}

int logins_share(int draft, const char *path, struct err *e)
{
	AUTO_FREE char *folder = paths_parent(path);
	AUTO_FD int dir = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (dir < 0 || lseek(draft, 0, SEEK_SET) < 0)
		return err_set(e, errno, "write %s", path);
	AUTO_SECRET struct secret *text = secret_read(draft, "it", LOGIN_MAX, e);

	return text ? file_replace(dir, paths_last(path), text->bytes, text->size, false, e) : -1;
}

static void drop_descriptor(void *fd)
{
	fd_drop(fd);
	free(fd);
}

/* A shared copy is replaced by rename, so its descriptor keeps what this session started from. */
static int remember(struct setup *setup, const char *login, const char *stored, struct err *e)
{
	int fd = open(stored, O_RDONLY | O_CLOEXEC);

	if (fd < 0 && errno != ENOENT)
		return err_set(e, errno, "open %s", stored);
	dict_put(&setup->logins, login, xmemdup(&fd, sizeof fd), drop_descriptor);
	return 0;
}

/* The helper gets this one shared file, and cannot reach those of other agents. */
static int exchange(struct home_helper *h, const char *login, enum way way, struct err *e)
{
	struct setup *setup = h->session->setup;
	AUTO_FREE char *path = xstrndup(login, strcspn(login, " \t"));
	AUTO_FREE char *stored = logins_shared_path(h->session, login, e);
	AUTO_STRV struct strv member = { 0 }, issued = { 0 };

	if (!stored || (way == INWARD && remember(setup, login, stored, e) < 0))
		return -1;
	const int *shared = dict_value(&setup->logins, login);
	AUTO_FD int draft = shared ? memfd_create("login", MFD_CLOEXEC) : -1;

	if (draft < 0)
		return shared ? err_set(e, errno, "copy %s", stored) : 0;
	strv_split(&member, login + strlen(path), "/ \t");
	if (way == OUTWARD)
		logins_issued(h->session->broker, &issued);
	AUTO_MESSAGE struct login_exchanged *result =
		home_helper_call(h,
				 MESSAGE(login_exchange, path, member, { *shared }, { draft },
					 way != INWARD, way == OUTWARD_TRUSTED, issued),
				 login_exchanged_layout, e);

	if (!result) {
		/* What never reached the home must not pass for a logout. */
		dict_remove(&setup->logins, login);
		return -1;
	}
	if (!result->drafted)
		return 0;
	return logins_share(draft, stored, e) < 0 ? -1 : remember(setup, login, stored, e);
}

/* A login that does not carry over is a nuisance, not a reason to stop. */
static void exchange_all(struct home_helper *h, enum way way)
{
	struct err e;

	for (const struct setting *it = NULL;
	     (it = settings_next(h->session->settings, "home.login", it));)
		if (exchange(h, it->value, way, &e) < 0)
			session_notice(h->session,
				       "the login in ~/%s is not shared with other sessions: %s",
				       it->value, e.text);
}

void logins_exchange(struct home_helper *h, bool ending)
{
	bool trusted = settings_bool(h->session->settings, "home.keep-login");

	exchange_all(h, !ending ? INWARD : trusted ? OUTWARD_TRUSTED : OUTWARD);
}

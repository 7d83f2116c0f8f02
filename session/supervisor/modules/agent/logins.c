/*
 * An agent's login files, shared by all the projects that use its profile. Agents replace them by
 * rename, which a mount would not survive, so the newer side is copied at the start and the end.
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

/* The helper gets this one shared file, and cannot reach those of other agents. */
static int exchange(struct home_helper *h, const char *path, bool ending, struct err *e)
{
	struct strv *had = &h->session->setup->logins;
	AUTO_FREE char *stored = logins_shared_path(h->session, path, e);

	if (!stored)
		return -1;
	AUTO_FD int draft = memfd_create("login", MFD_CLOEXEC);
	AUTO_FD int shared = open(stored, O_RDONLY | O_CLOEXEC);

	if (draft < 0 || (shared < 0 && errno != ENOENT))
		return err_set(e, errno, "open %s", stored);
	AUTO_MESSAGE struct login_exchanged *result = home_helper_call(
		h,
		MESSAGE(login_exchange, path, { shared }, { draft }, strv_has(had, path), ending),
		login_exchanged_layout, e);

	if (!result)
		return -1;
	if (result->present && !ending)
		strv_add(had, path);
	return result->drafted ? logins_share(draft, stored, e) : 0;
}

/* A login that does not carry over is a nuisance, not a reason to stop. */
void logins_exchange(struct home_helper *h, bool ending)
{
	struct err e;

	for (const struct setting *it = NULL;
	     (it = settings_next(h->session->settings, "home.login", it));)
		if (exchange(h, it->value, ending, &e) < 0)
			session_notice(h->session,
				       "the login in ~/%s is not shared with other projects: %s",
				       it->value, e.text);
}

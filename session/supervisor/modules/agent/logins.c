/*
 * An agent's logins, shared by all the projects that use its profile. Each is copied in at the
 * start. It is copied back at the end only if it has changed, and by a login that passed the gate.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/file_stamp.h"
#include "base/mem.h"
#include "base/paths.h"
#include "secrets/secret.h"
#include "session/config/shell.h"
#include "session/records/project.h"
#include "session/supervisor/modules/agent/private.h"
#include "session/supervisor/modules/broker/login.h"

enum way { INWARD, OUTWARD, OUTWARD_TRUSTED };

struct origin {
	int shared; /* It is replaced by rename, so this keeps what the session started from. */
	struct file_stamp own;
};

char *logins_shared_path(const struct session *s, const char *path, struct err *e)
{
	const char *profile = settings_text(s->settings, "agent.profile");
	AUTO_FREE char *folder = paths_of(PATHS_STATE, "logins", e);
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

static void drop_origin(void *origin)
{
	fd_drop(&((struct origin *)origin)->shared);
	free(origin);
}

static int remember(struct setup *setup, const char *login, const char *stored, struct err *e)
{
	struct origin origin = { .shared = open(stored, O_RDONLY | O_CLOEXEC) };

	if (origin.shared < 0 && errno != ENOENT)
		return err_set(e, errno, "open %s", stored);
	dict_put(&setup->logins, login, xmemdup(&origin, sizeof origin), drop_origin);
	return 0;
}

/* Whether the file in the home has changed since this was last asked. */
static bool has_changed(const struct home_helper *h, const char *login)
{
	AUTO_FREE char *path = xasprintf("%s/%.*s", h->path, (int)strcspn(login, " \t"), login);
	struct origin *origin = dict_value(&h->session->setup->logins, login);

	return origin && file_stamp_update(&origin->own, path);
}

/* A shell that works in the project's home may find a key there that has no other copy. */
static bool is_left_alone(const struct home_helper *h, const char *below, enum way way)
{
	if (home_is_own(h->session->settings) || !settings_is_shell(h->session->settings))
		return false;
	AUTO_FREE char *path = xasprintf("%s/%s", h->path, below);

	return way == OUTWARD ||
	       (way == INWARD && faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0);
}

/* Its tokens are placeholders, and an agent that is refused with them may log out for good. */
static bool would_miss_gate(const struct session *s, const char *path)
{
	size_t size = strlen(path);

	for (const struct setting *it = NULL;
	     s->plan.weaken & WEAKEN_HOST_NETWORK &&
	     (it = settings_next(s->settings, "login.*.file", it));)
		if (strcspn(it->value, " \t") == size && strncmp(it->value, path, size) == 0)
			return true;
	return false;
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
	struct origin *origin = dict_value(&setup->logins, login);

	if (way == INWARD && would_miss_gate(h->session, path))
		fd_drop(&origin->shared);
	if (!origin || is_left_alone(h, path, way) ||
	    (way == INWARD ? origin->shared < 0 : way == OUTWARD && !has_changed(h, login)))
		return 0;
	AUTO_FD int draft = memfd_create("login", MFD_CLOEXEC);

	if (draft < 0)
		return err_set(e, errno, "copy %s", stored);
	strv_split(&member, login + strlen(path), "/ \t");
	if (way == OUTWARD)
		logins_issued(h->session->broker, &issued);
	AUTO_MESSAGE struct login_exchanged *result =
		home_helper_call(h,
				 MESSAGE(login_exchange, path, member, { origin->shared },
					 { draft }, way != INWARD, way == OUTWARD_TRUSTED, issued),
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
static void exchange_all(struct home_helper *h, enum way way, json_t *summary)
{
	struct err e;

	for (const struct setting *it = NULL;
	     (it = settings_next(h->session->settings, "home.login", it));) {
		if (exchange(h, it->value, way, &e) == 0)
			continue;
		AUTO_FREE char *sentence =
			xasprintf("the login in ~/%s is not shared with other sessions: %s",
				  it->value, e.text);

		left_behind_say(h->session, summary, sentence);
	}
}

void logins_bring_in(struct home_helper *h)
{
	/* If this fails, so does each write there, which is reported. */
	free(paths_make(PATHS_STATE, "logins", &(struct err){ 0 }));
	token_files_clean(h, TOKENS_SHARED);
	exchange_all(h, INWARD, NULL);
	token_files_clean(h, TOKENS_OWN);
	for (const struct setting *it = NULL;
	     (it = settings_next(h->session->settings, "home.login", it));)
		has_changed(h, it->value);
}

void logins_send_out(struct home_helper *h, json_t *summary)
{
	bool trusted = settings_bool(h->session->settings, "home.keep-login");

	if (trusted && h->session->broker)
		token_files_clean(h, TOKENS_KEPT);
	exchange_all(h, trusted ? OUTWARD_TRUSTED : OUTWARD, summary);
}

/* Moves real tokens out of an agent's login files, and leaves placeholders, before it starts. */
#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/paths.h"
#include "session/supervisor/modules/agent/private.h"
#include "session/supervisor/modules/broker/login.h"

static struct secret *take_token(char *text)
{
	struct secret *token = *text ? secret_new(text, strlen(text)) : NULL;

	explicit_bzero(text, strlen(text));
	return token;
}

/* The file is rewritten only once its tokens are kept. Returns 1 if it was. */
static int move_tokens(struct home_helper *h, struct token_file *f, enum login_claim claim,
		       struct err *e)
{
	AUTO_MESSAGE struct tokens_found *found =
		home_helper_call(h, MESSAGE_AT(token_file, f), tokens_found_layout, e);

	if (!found || !*found->access)
		return found ? 0 : -1;
	AUTO_SECRET struct secret *access = take_token(found->access);
	AUTO_SECRET struct secret *refresh = take_token(found->refresh);
	struct login_tokens tokens = { access, refresh, found->access_placeholder,
				       found->refresh_placeholder, "" };

	if (!logins_take(h->session->broker, f->login, &tokens, claim))
		return claim == LOGIN_YIELDS ? 0 : err_set(e, 0, "they cannot be brokered");
	if (f->shared.fd >= 0)
		lseek(f->shared.fd, 0, SEEK_SET);
	f->rewrite = true;
	AUTO_MESSAGE struct tokens_found *done =
		home_helper_call(h, MESSAGE_AT(token_file, f), tokens_found_layout, e);

	return done ? 1 : -1;
}

static int clean_shared(struct home_helper *h, struct token_file f, struct err *e)
{
	AUTO_FREE char *path = logins_shared_path(h->session, f.path, e);
	AUTO_FD int shared = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;

	if (shared < 0)
		return 0;
	AUTO_FD int draft = memfd_create("login", MFD_CLOEXEC);

	f.shared.fd = shared;
	f.draft.fd = draft;
	int moved = move_tokens(h, &f, LOGIN_ASKS, e);

	return moved > 0 ? logins_share(draft, path, e) : moved;
}

static int clean_own(struct home_helper *h, struct token_file f, enum login_claim claim,
		     struct err *e)
{
	AUTO_FREE char *path = xasprintf("%s/%s", h->path, f.path);

	return faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0
		       ? move_tokens(h, &f, claim, e)
		       : 0;
}

static int clean_home(struct session *s, const char *home, struct token_file f, struct err *e)
{
	struct home_helper h = { .session = s, .path = home };
	int moved = clean_own(&h, f, LOGIN_YIELDS, e);

	helper_free(h.helper);
	return moved < 0 ? err_wrap(e, "%s", home) : 0;
}

/* Sharing left a copy in the home of each project, where any session would find it. Done once. */
static int clean_every_home(struct session *s, struct token_file f, struct err *e)
{
	AUTO_FREE char *label = xasprintf("%s %s/%s.moved", f.path, f.members.items[0], f.login);
	AUTO_FREE char *mark = logins_shared_path(s, label, e);

	if (!mark || access(mark, F_OK) == 0)
		return mark ? 0 : -1;
	AUTO_FREE char *homes = paths_of(PATHS_STATE, "homes", e);
	struct dirent **names = NULL;
	int count = homes ? scandir(homes, &names, NULL, alphasort) : 0, result = 0;

	for (int i = 0; i < count; i++) {
		AUTO_FREE struct dirent *name = names[i];
		AUTO_FREE char *home = xasprintf("%s/%s", homes, name->d_name);

		if (strcmp(name->d_name, ".") != 0 && strcmp(name->d_name, "..") != 0 &&
		    clean_home(s, home, f, e) < 0)
			result = -1;
	}
	free(names);
	if (result < 0)
		return -1;
	AUTO_FD int made = open(mark, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	return made < 0 ? err_set(e, errno, "make %s", mark) : 0;
}

static int clean(struct home_helper *h, struct token_file f, enum token_place place, struct err *e)
{
	/* Only a copy may give up a key for which the user has yet to make room. */
	enum login_claim found = home_is_own(h->session->settings) ? LOGIN_ASKS : LOGIN_YIELDS;

	if (place != TOKENS_SHARED)
		return clean_own(h, f, place == TOKENS_KEPT ? LOGIN_REPLACES : found, e);
	return clean_shared(h, f, e) < 0 ? -1 : clean_every_home(h->session, f, e);
}

void token_files_clean(struct home_helper *h, enum token_place place)
{
	AUTO_STRV struct strv labels = { 0 };
	struct err e;

	logins_names(h->session->broker, &labels);
	for (const struct setting *it = NULL;
	     (it = settings_next(h->session->settings, "login.*.file", it));) {
		AUTO_STRV struct strv words = { 0 };

		strv_split(&words, it->value, " \t");
		struct token_file f = { it->subsection,
					words.items[0],
					{ .items = words.items + 1, .count = words.count - 1 },
					labels,
					.shared.fd = -1,
					.draft.fd = -1 };

		if (clean(h, f, place, &e) < 0)
			session_notice(h->session, "~/%s may still hold real tokens: %s", f.path,
				       e.text);
	}
}

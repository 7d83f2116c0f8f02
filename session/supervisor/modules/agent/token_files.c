/* Moves real tokens out of an agent's login files, and leaves placeholders, before it starts. */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "base/fd.h"
#include "base/mem.h"
#include "session/supervisor/modules/agent/private.h"
#include "session/supervisor/modules/broker/login.h"

static struct secret *take_token(char *text)
{
	struct secret *token = *text ? secret_new(text, strlen(text)) : NULL;

	explicit_bzero(text, strlen(text));
	return token;
}

/* The file is rewritten only once its tokens are kept. Returns 1 if it was. */
static int move_tokens(struct home_helper *h, struct token_file *f, struct err *e)
{
	AUTO_MESSAGE struct tokens_found *found =
		home_helper_call(h, MESSAGE_AT(token_file, f), tokens_found_layout, e);

	if (!found || !*found->access)
		return found ? 0 : -1;
	AUTO_SECRET struct secret *access = take_token(found->access);
	AUTO_SECRET struct secret *refresh = take_token(found->refresh);
	struct login_tokens tokens = { access, refresh, found->access_placeholder,
				       found->refresh_placeholder, "" };

	if (!logins_take(h->session->broker, f->login, &tokens))
		return err_set(e, 0, "they cannot be brokered");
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
	int moved = move_tokens(h, &f, e);

	return moved > 0 ? logins_share(draft, path, e) : moved;
}

void token_files_clean(struct home_helper *h, bool shared)
{
	struct err e;

	for (const struct setting *it = NULL;
	     (it = settings_next(h->session->settings, "login.*.file", it));) {
		AUTO_STRV struct strv words = { 0 };

		strv_split(&words, it->value, " \t");
		struct token_file f = { it->subsection,
					words.items[0],
					{ .items = words.items + 1, .count = words.count - 1 },
					.shared.fd = -1,
					.draft.fd = -1 };

		if ((shared ? clean_shared(h, f, &e) : move_tokens(h, &f, &e)) < 0)
			session_notice(h->session, "~/%s may still hold real tokens: %s", f.path,
				       e.text);
	}
}

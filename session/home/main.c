/* bellglass-home: edits the files of a private home, and can reach nothing else. */
#include <fcntl.h>

#include "base/fd.h"
#include "base/ipc/jailed.h"
#include "base/mem.h"
#include "session/home/private.h"
#include "session/records/private_home.h"

struct home {
	struct channel *supervisor;
	int dir;
};

static void on_setup(void *arg, struct message *m)
{
	const char *paths[] = { ((struct home_setup *)m->body)->path, NULL };
	struct home *h = arg;
	struct err e;

	h->dir = open(paths[0], O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (h->dir < 0) {
		err_set(&e, errno, "open %s", paths[0]);
		jailed_fail(h->supervisor, &e);
	}
	jailed_enter(h->supervisor, &(struct jail){ .grants = JAIL_KEEP_USER, .write = paths });
	jailed_begin(h->supervisor);
}

static void on_seed(void *arg, struct message *m)
{
	const struct seed *seed = m->body;
	struct home *h = arg;
	struct err e;
	AUTO_FD int dir = private_home_open_parent(h->dir, seed->path, &e);

	if (dir < 0 || seed_apply(dir, seed, &e) < 0)
		channel_refuse(h->supervisor, m->call, &e);
	else
		channel_reply(h->supervisor, m->call, MESSAGE(done, 0));
}

static void on_login(void *arg, struct message *m)
{
	const struct login_exchange *login = m->body;
	struct login_exchanged result = { 0 };
	struct home *h = arg;
	struct err e;
	AUTO_FD int dir = private_home_open_parent(h->dir, login->path, &e);

	if (dir < 0 || login_file_exchange(dir, login, &result, &e) < 0)
		channel_refuse(h->supervisor, m->call, &e);
	else
		channel_reply(h->supervisor, m->call, MESSAGE_AT(login_exchanged, &result));
}

static void on_token_file(void *arg, struct message *m)
{
	const struct token_file *file = m->body;
	struct tokens_found found = { 0 };
	struct home *h = arg;
	struct err e;
	AUTO_FD int dir = private_home_open_parent(h->dir, file->path, &e);

	if (dir < 0 || token_file_read(dir, file, &found, &e) < 0)
		channel_refuse(h->supervisor, m->call, &e);
	else
		channel_reply(h->supervisor, m->call, MESSAGE_AT(tokens_found, &found));
	free(found.access);
	free(found.refresh);
	free(found.access_placeholder);
	free(found.refresh_placeholder);
}

static void on_closed(UNUSED void *h, UNUSED const struct err *why)
{
	_exit(0);
}

int main(UNUSED int argc, char *argv[])
{
	static const struct handler handlers[] = {
		{ home_setup_layout, on_setup },
		{ seed_layout, on_seed },
		{ login_exchange_layout, on_login },
		{ token_file_layout, on_token_file },
		{ 0 },
	};
	static const struct channel_owner owner = { .handlers = handlers, .closed = on_closed };
	struct home h = { .dir = -1 };

	h.supervisor = jailed_connect(argv, &owner, &h);
	for (;;)
		channel_pump(h.supervisor, -1);
}

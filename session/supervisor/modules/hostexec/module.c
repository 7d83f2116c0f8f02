/* What is on offer, and the folder of stand-ins through which the sandbox asks for it. */
#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/inside/hostexec/messages.h"
#include "session/supervisor/modules/hostexec/private.h"

#define PROGRAM "bellglass-host"
#define INSIDE "/run/bellglass-host"

/* Below the range that the kernel hands out by itself. */
enum { PORT_FIRST = 24000, PORT_COUNT = 8000, PROGRAM_MAX = 64 << 20 };

char *host_spell(const struct strv *words)
{
	struct buf line = { 0 };

	for (size_t i = 0; i < words->count; i++) {
		buf_puts(&line, i > 0 ? " " : "");
		text_quote(&line, words->items[i]);
	}
	return buf_take(&line);
}

static int put(const struct host_commands *h, const char *name, const struct buf *bytes,
	       struct err *e)
{
	AUTO_FREE char *path = xasprintf("%s/%s", h->folder, name);

	if (file_replace(AT_FDCWD, path, bytes->data, bytes->len, false, e) < 0)
		return -1;
	return chmod(path, 0755) < 0 ? err_set(e, errno, "change the mode of %s", path) : 0;
}

/* On a row with no network of its own, any local user can reach the port: hence the token. */
static int choose_address(struct host_commands *h, const json_t *earlier, struct err *e)
{
	AUTO_BUF struct buf address = { 0 };
	uint8_t random[sizeof h->token / 2];

	if (sodium_init() < 0)
		return err_set(e, 0, "libsodium could not start");
	randombytes_buf(random, sizeof random);
	sodium_bin2hex(h->token, sizeof h->token, random, sizeof random);
	h->port = (unsigned short)(PORT_FIRST + randombytes_uniform(PORT_COUNT));
	if (earlier) {
		text_copy(h->token, sizeof h->token, js_str(earlier, "token", ""));
		h->port = (unsigned short)js_int(earlier, "port", 0);
	}
	buf_printf(&address, "%u %s", h->port, h->token);
	return put(h, HOST_ADDRESS_FILE, &address, e);
}

static int open_folder(struct session *s, struct err *e)
{
	struct host_commands *h = s->host_commands = xcalloc(1, sizeof *h);
	AUTO_FREE char *program = paths_program(PROGRAM, e);
	AUTO_BUF struct buf bytes = { 0 };

	h->folder = xasprintf("%s/host", s->plan.scratch);
	h->inside = xstrdup(backend_contains(s->row) ? INSIDE : h->folder);
	if (!program || file_read(AT_FDCWD, program, PROGRAM_MAX, &bytes, e) < 0 ||
	    file_make_dirs(AT_FDCWD, h->folder, 0755, e) < 0 || put(h, PROGRAM, &bytes, e) < 0 ||
	    choose_address(h, json_object_get(s->remembered, "host"), e) < 0)
		return -1;
	launch_mount(&s->plan, MOUNT_RO, ROLE_SESSION, h->folder, INSIDE);

	const char *before = strv_getenv(&s->plan.env, "PATH");
	if (!before)
		before = getenv("PATH");
	AUTO_FREE char *path = xasprintf("%s:%s", h->inside, before ? before : "/usr/bin:/bin");
	strv_setenv(&s->plan.env, "PATH", path);
	return 0;
}

char *host_offer(struct session *s, const struct host_offer *given, struct err *e)
{
	const char *name = given->name ? given->name : given->argv[0];
	AUTO_STRV struct strv words = { 0 };

	if (!s->host_commands && open_folder(s, e) < 0)
		return NULL;
	struct host_commands *h = s->host_commands;
	h->offers = xgrow(h->offers, &h->room, h->count, sizeof *h->offers);
	struct offer *offer = &h->offers[h->count++];
	strv_add(&words, name);
	strv_add_all(&words, given->name ? NULL : given->argv + 1);
	offer->line = host_spell(&words);
	strv_add_all(&offer->argv, given->argv);
	strv_add_all(&offer->env, given->env);
	offer->dir = xstrdup(given->dir ? given->dir : s->workspace);
	offer->ask = given->ask;

	/* A path has no stand-in on PATH. It is asked for as `bellglass-host ./deploy`. */
	if (strchr(name, '/'))
		name = PROGRAM;
	AUTO_FREE char *link = xasprintf("%s/%s", h->folder, name);
	if (symlink(PROGRAM, link) < 0 && errno != EEXIST) {
		err_set(e, errno, "make %s", link);
		return NULL;
	}
	return xasprintf("%s/%s", h->inside, name);
}

static int prepare(struct session *s, struct err *e)
{
	for (const struct setting *at = NULL;
	     (at = settings_next(s->settings, "host.command", at));) {
		AUTO_STRV struct strv words = { 0 };

		if (host_command_split(at->value, &words, e) < 0 || !words.items)
			return -1;
		AUTO_FREE char *inside =
			host_offer(s, &(struct host_offer){ .argv = words.items, .ask = true }, e);
		if (!inside)
			return -1;
	}
	return 0;
}

static int start(struct session *s, struct err *e)
{
	const struct host_commands *h = s->host_commands;

	if (h && sandbox_listen(s->box, h->port, host_accept, s, e) < 0)
		return err_wrap(e, "listen for host commands");
	return 0;
}

static void remember(struct session *s, json_t *state)
{
	const struct host_commands *h = s->host_commands;

	if (h)
		json_object_set_new(state, "host",
				    json_pack("{si ss}", "port", h->port, "token", h->token));
}

static void close_host(struct session *s)
{
	struct host_commands *h = s->host_commands;

	if (!h)
		return;
	host_end_runs(h);
	for (size_t i = 0; i < h->count; i++) {
		free(h->offers[i].line);
		strv_free(&h->offers[i].argv);
		strv_free(&h->offers[i].env);
		free(h->offers[i].dir);
	}
	free(h->offers);
	free(h->folder);
	free(h->inside);
	free(mem_take(&s->host_commands));
}

static json_t *describe(struct session *s)
{
	const struct host_commands *h = s->host_commands;
	json_t *list = json_array();

	for (size_t i = 0; h && i < h->count; i++)
		json_array_append_new(list, json_pack("{so sb}", "name", js_text(h->offers[i].line),
						      "ask", h->offers[i].ask));
	return list;
}

static const struct topic topics[] = { { "host", describe, .when_ended = false }, { 0 } };

const struct module hostexec_module = {
	.topics = topics,
	.prepare = prepare,
	.start = start,
	.remember = remember,
	.close = close_host,
};

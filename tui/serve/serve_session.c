/* A control connection for the user's machine, and connections to published ports. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/base64.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "session/records/registry.h"
#include "session/screen/messages.h"
#include "tui/remote/wire.h"
#include "tui/serve/private.h"

enum { ENDING_MS = 2000 };

struct connection {
	char *name;
	struct client *opener; /* It reaps a supervisor that serves an ended session. */
	int64_t port, host_port;
	bool told_of_exit;
};

static struct client *connect_to(const char *name, struct err *e)
{
	AUTO_JSON json_t *record = registry_find(name, e);
	struct client *c = js_is(record, "state", "running") ? client_connect(record, NULL) : NULL;

	if (record && !c)
		err_set(e, 0, "session %s is not running", js_str(record, "name", ""));
	return c;
}

static int begin(struct job *j, const json_t *wanted, struct err *e)
{
	const char *name = js_str(wanted, "name", NULL);
	struct connection *c = j->own;

	serve_job_enter(j->server, wanted);
	c->opener = js_bool(wanted, "ended") ? client_open(name, NULL, e) : connect_to(name, e);
	if (!c->opener)
		return -1;
	int sock = fcntl(client_socket(c->opener), F_DUPFD_CLOEXEC, 3);

	if (sock < 0)
		return err_set(e, errno, "connect to the session");
	c->name = xstrdup(client_name(c->opener));
	c->port = js_int(wanted, "port", 0);
	c->host_port = js_int(wanted, "host_port", 0);
	serve_job_attach(j, sock);
	return 0;
}

static void inline_file(json_t *reply, int fd)
{
	AUTO_BUF struct buf bytes = { 0 }, text = { 0 };
	struct err e;

	if (file_slurp(fd, "the diff", WIRE_FILE_MAX, &bytes, &e) < 0) {
		js_set_text(reply, "error", e.text);
		return;
	}
	base64_encode(&text, bytes.data, bytes.len);
	js_set_text(reply, "file", buf_text(&text));
}

/* Said here on the viewer's behalf, so that the first frame travels with the reply. */
static void ask_for_patches(int screen)
{
	static const struct channel_owner owner = { 0 };
	struct channel *c = channel_new(fcntl(screen, F_DUPFD_CLOEXEC, 3), &owner, NULL);

	channel_send(c, MESSAGE(screen_remote, 0));
	channel_free(c);
}

/* Only the first descriptor is carried. A screen's others are its memory and its recording. */
static void from_below(struct job *j, struct jsonl_message *m)
{
	struct connection *c = j->own;
	struct stat st;

	c->told_of_exit |= js_is(m->body, "event", "exit");
	if (m->fds[0] < 0 || fstat(m->fds[0], &st) < 0)
		return;
	if (json_object_get(m->body, "clipboard"))
		ask_for_patches(m->fds[0]);
	if (S_ISREG(st.st_mode))
		inline_file(m->body, m->fds[0]);
	else
		json_object_set_new(m->body, "stream",
				    serve_job_export(j->server, fd_take(&m->fds[0])));
}

/* A session can end before it has heard that the window wants to be told. */
static void below_closed(struct job *j)
{
	const struct connection *c = j->own;
	AUTO_JSON json_t *record =
		c->told_of_exit ? NULL : registry_wait(c->name, ENDING_MS, &(struct err){ 0 });

	json_object_del(record, "options");
	if (json_object_get(record, "status"))
		serve_job_event(j, "exit", mem_take(&record));
	serve_job_finish(j);
}

static void close_job(struct job *j)
{
	struct connection *c = j->own;

	if (j->down && c->port)
		jsonl_send(j->down,
			   json_pack("{si ss sI sI}", "call", 0, "op", "close-port", "port",
				     (json_int_t)c->port, "remote", (json_int_t)c->host_port));
	jsonl_free(mem_take(&j->down));
	client_close(c->opener);
	free(c->name);
}

const struct job_kind serve_session = { .own_size = sizeof(struct connection),
					.begin = begin,
					.from_below = from_below,
					.below_closed = below_closed,
					.close = close_job };

json_t *serve_session_over(struct server *s, const char *name, int sock)
{
	AUTO_FD int given = sock;
	int ours, theirs;

	if (sock < 0 || fd_pair(&ours, &theirs) < 0)
		return json_null();
	struct job *j = serve_job_new(s, &serve_session, ours);

	j->begun = true;
	((struct connection *)j->own)->name = xstrdup(name);
	serve_job_attach(j, fd_take(&given));
	return serve_job_export(s, theirs);
}

int serve_session_connect(const char *name_and_port)
{
	AUTO_FREE char *name = xstrndup(name_and_port, strcspn(name_and_port, " "));
	AUTO_CLIENT struct client *c = connect_to(name, &(struct err){ 0 });
	AUTO_FD int ours = -1, theirs = -1;

	if (!c || fd_pair(&ours, &theirs) < 0)
		return -1;
	client_send_fd(c, "port-connect",
		       json_pack("{sI}", "port", strtoll(name_and_port + strlen(name), NULL, 10)),
		       theirs, NULL, NULL);
	return fd_take(&ours);
}

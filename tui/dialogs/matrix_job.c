#include "tui/dialogs/matrix_job.h"

#include <event2/event.h>

#include "backends/sandbox/sandbox.h"
#include "base/child.h"
#include "base/fd.h"
#include "tui/core/draw.h"
#include "tui/core/topics.h"
#include "tui/remote/remote_client.h"

enum { OUTPUT_MAX = 1 << 20, EXIT_MS = 1000, LEAVING_MS = 5000 };

struct matrix_job {
	json_t *rows;
	int index; /* Of the row that pid measures. */
	pid_t pid;
	int fd;
	struct event *readable; /* NULL while none is being measured. */
	struct buf output;
};

static void reap(struct matrix_job *s, int patience_ms)
{
	if (!s->readable)
		return;
	if (child_wait(s->pid, patience_ms) < 0)
		child_kill(s->pid);
	event_free(mem_take(&s->readable));
	fd_drop(&s->fd);
	buf_free(&s->output);
}

static void give_up(struct matrix_job *s, const char *reason)
{
	js_set_bool(item_at(s->rows, s->index), "available", false);
	js_set_text(item_at(s->rows, s->index), "reason", reason);
}

static void on_readable(evutil_socket_t fd, UNUSED short what, void *arg)
{
	struct app *app = arg;
	struct matrix_job *s = app->matrix_job;
	char chunk[4096];
	ssize_t n = read(fd, chunk, sizeof chunk);

	if (n > 0 && s->output.len < OUTPUT_MAX) {
		buf_add(&s->output, chunk, (size_t)n);
		return;
	}

	AUTO_JSON json_t *rows = json_loads(buf_text(&s->output), 0, NULL);

	give_up(s, "it could not be measured; `bellglass matrix` says why");
	json_object_update(item_at(s->rows, s->index), item_at(rows, 0));
	reap(s, EXIT_MS);
	draw_soon(app);
}

static int measure(struct app *app, struct matrix_job *s, struct err *e)
{
	AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
	AUTO_FREE char *row = xstrdup(js_str(item_at(s->rows, s->index), "row", ""));
	AUTO_FREE char *transport =
		xasprintf("--transport=%s", settings_text(app->settings, "sandbox.transport"));
	AUTO_STRV struct strv env = { 0 };
	AUTO_FD int reading = -1, writing = -1;

	const struct remote *remote = remote_client_host(app->client);
	char *here[] = { self, "matrix", "--json", "--row", row, transport, NULL };
	char *there[] = { self,     "--host", remote ? (char *)remote_host(remote) : NULL,
			  "matrix", "--json", "--row",
			  row,      NULL };

	if (!remote)
		topics_host_environment(app, &env);

	struct child_job job = { .argv = remote ? there : here, .env = env.items };
	if (!self)
		return err_set(e, errno, "find this program through /proc/self/exe");
	if (fd_pipe(&reading, &writing) < 0)
		return err_set(e, errno, "make a pipe");
	if ((s->pid = child_spawn(&job, writing, -1, e)) < 0)
		return -1;
	s->fd = fd_take(&reading);
	s->readable = event_new(app->loop, s->fd, EV_READ | EV_PERSIST, on_readable, app);
	event_add(s->readable, NULL);
	return 0;
}

static json_t *unmeasured_rows(void)
{
	json_t *rows = json_array();

	for (size_t i = 0; backend_at(i); i++)
		json_array_append_new(rows, json_pack("{ss}", "row", backend_name(backend_at(i))));
	return rows;
}

const json_t *matrix_job_rows(struct app *app)
{
	struct matrix_job *s = app->matrix_job;
	struct err e;

	if (!s) {
		s = app->matrix_job = xcalloc(1, sizeof *s);
		s->rows = unmeasured_rows();
	}
	for (int i = 0; i < count_of(s->rows) && !s->readable && app->topics[TOPIC_SESSION]; i++) {
		if (json_object_get(item_at(s->rows, i), "available"))
			continue;
		s->index = i;
		if (measure(app, s, &e) < 0)
			give_up(s, e.text);
	}
	return s->rows;
}

void matrix_job_forget(struct app *app)
{
	json_decref(app->matrix_job->rows);
	app->matrix_job->rows = unmeasured_rows();
}

/* A measurement that is left to finish removes its throw-away home. */
void matrix_job_close(struct app *app)
{
	if (!app->matrix_job)
		return;
	reap(app->matrix_job, LEAVING_MS);
	json_decref(app->matrix_job->rows);
	mem_drop(&app->matrix_job);
}

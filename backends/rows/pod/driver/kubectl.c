/* Running the user's kubectl. */
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "backends/rows/pod/driver/private.h"
#include "base/child.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"

enum { CALL_MS = 120000, OUTPUT_MAX = 32 << 20, SAID_MAX = 4096, QUOTE_MAX = 500, TICK_MS = 250 };

static void command_line(const struct driver *d, char *const args[], struct strv *argv)
{
	strv_add(argv, d->setup->kubectl);
	if (d->context)
		strv_addf(argv, "--context=%s", d->context);
	if (d->namespace)
		strv_addf(argv, "--namespace=%s", d->namespace);
	strv_add_all(argv, args);
}

/* A line of its log, such as "E1231 12:00:00.000000 ...", repeats what it goes on to say. */
static bool is_log_line(const char *line)
{
	return strchr("IWE", *line) && strspn(line + 1, "0123456789") == 4;
}

static void quote(const struct buf *said, struct err *e)
{
	AUTO_STRV struct strv lines = { 0 };

	strv_split(&lines, buf_text(said), "\r\n");
	for (size_t i = lines.count; i-- > 0;)
		if (lines.count > 1 && is_log_line(lines.items[i]))
			strv_remove(&lines, i);
	AUTO_FREE char *text = strv_join(&lines, " ");

	err_set(e, 0, "%.*s", QUOTE_MAX, text_trim(text));
}

int kubectl_run(const struct driver *d, char *const args[], const json_t *input, struct buf *out,
		struct err *e)
{
	AUTO_STRV struct strv argv = { 0 };
	AUTO_BUF struct buf said = { 0 };
	AUTO_FREE char *text = input ? json_dumps(input, JSON_COMPACT) : NULL;

	command_line(d, args, &argv);
	int status = child_run(&(struct child_job){ .argv = argv.items,
						    .env = environ,
						    .input = text,
						    .out = out,
						    .errors = &said,
						    .max = OUTPUT_MAX,
						    .timeout_ms = CALL_MS },
			       e);

	if (status > 0 && !said.len)
		return err_set(e, 0, "kubectl %s ended with status %d", args[0], status);
	if (status > 0)
		quote(&said, e);
	return status == 0 ? 0 : -1;
}

static json_t *parse(const struct buf *out, struct err *e)
{
	json_error_t fault;
	json_t *value = out->len ? json_loadb(out->data, out->len, 0, &fault) : json_null();

	if (!value)
		err_set(e, 0, "kubectl printed no JSON: %s", fault.text);
	return value;
}

json_t *kubectl_json(const struct driver *d, char *const args[], const json_t *input, struct err *e)
{
	AUTO_BUF struct buf out = { 0 };

	return kubectl_run(d, args, input, &out, e) < 0 ? NULL : parse(&out, e);
}

int kubectl_start(const struct driver *d, char *const args[], int in, int out, struct running *r,
		  struct err *e)
{
	AUTO_STRV struct strv argv = { 0 };
	AUTO_FD int heard = -1, said = -1;

	if (fd_pipe(&heard, &said) < 0 || fd_nonblock(heard) < 0)
		return err_set(e, errno, "make a pipe");
	command_line(d, args, &argv);
	int stdio[] = { in, out, said };
	pid_t pid = child_fork("kubectl", stdio, COUNT(stdio), e);

	if (pid == 0)
		child_become(&(struct child_job){ .argv = argv.items, .env = environ }, stdio);
	if (pid > 0)
		*r = (struct running){ .pid = pid, .errors = fd_take(&heard) };
	return pid < 0 ? -1 : 0;
}

struct pollfd kubectl_poll(const struct running *r)
{
	return (struct pollfd){ r->pid ? r->errors : -1, POLLIN, 0 };
}

void kubectl_listen(struct running *r)
{
	if (!r->pid || r->errors < 0)
		return;
	ssize_t n = read(r->errors, buf_reserve(&r->said, SAID_MAX), SAID_MAX);

	buf_resize(&r->said, r->said.len + (size_t)(n > 0 ? n : 0));
	if (n == 0)
		fd_drop(&r->errors);
	if (r->said.len > SAID_MAX)
		buf_consume(&r->said, r->said.len - SAID_MAX);
}

static void forget(struct running *r, struct err *said)
{
	kubectl_listen(r);
	quote(&r->said, said);
	if (r->pid)
		fd_drop(&r->errors);
	buf_free(&r->said);
	r->pid = 0;
}

void kubectl_stop(struct running *r, int patience_ms, struct err *said)
{
	if (r->pid && child_wait(r->pid, patience_ms) < 0)
		child_kill(r->pid);
	forget(r, said);
}

void kubectl_inquire(const struct driver *d, char *const args[], struct inquiry *q)
{
	*q = (struct inquiry){ .out = memfd_create("kubectl", MFD_CLOEXEC) };
	if (q->out < 0)
		err_set(&q->failure, errno, "make a file in memory");
	else if (kubectl_start(d, args, -1, q->out, &q->kubectl, &q->failure) < 0)
		fd_drop(&q->out);
}

/* Its errors end when it does, unless a login plugin has left a process that holds them. */
static int await_status(struct driver *d, struct running *r)
{
	for (int64_t end = clock_ms() + CALL_MS; clock_left(end);) {
		kubectl_listen(r);
		int status = child_wait(r->pid, r->errors < 0 ? TICK_MS : 0);
		struct pollfd errors = kubectl_poll(r);

		if (status >= 0)
			return status;
		driver_wait(d, &errors, 1, r->errors < 0 ? 0 : TICK_MS);
	}
	child_kill(r->pid);
	return -1;
}

json_t *kubectl_answer(struct driver *d, struct inquiry *q, struct err *e)
{
	if (!q->kubectl.pid) {
		*e = q->failure;
		return NULL;
	}
	AUTO_FD int out = fd_take(&q->out);
	AUTO_BUF struct buf text = { 0 };
	int status = await_status(d, &q->kubectl);
	size_t size = (size_t)MIN(MAX(lseek(out, 0, SEEK_END), 0), OUTPUT_MAX);

	forget(&q->kubectl, e);
	if (status < 0)
		err_set(e, 0, "kubectl did not answer within %d seconds", CALL_MS / 1000);
	else if (status && !*e->text)
		err_set(e, 0, "kubectl ended with status %d", status);
	if (status)
		return NULL;
	if (pread(out, buf_reserve(&text, size), size, 0) != (ssize_t)size) {
		err_set(e, errno, "read kubectl's answer");
		return NULL;
	}
	buf_resize(&text, size);
	return parse(&text, e);
}

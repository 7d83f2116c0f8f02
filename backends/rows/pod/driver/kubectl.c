/* Running the user's kubectl. */
#include <string.h>

#include "backends/rows/pod/driver/private.h"
#include "base/child.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"

enum { CALL_MS = 120000, OUTPUT_MAX = 32 << 20, SAID_MAX = 4096, QUOTE_MAX = 500 };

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

json_t *kubectl_json(const struct driver *d, char *const args[], const json_t *input, struct err *e)
{
	AUTO_BUF struct buf out = { 0 };
	json_error_t fault;

	if (kubectl_run(d, args, input, &out, e) < 0)
		return NULL;
	json_t *value = out.len ? json_loadb(out.data, out.len, 0, &fault) : json_null();

	if (!value)
		err_set(e, 0, "kubectl %s printed no JSON: %s", args[0], fault.text);
	return value;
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

void kubectl_stop(struct running *r, int patience_ms, struct err *said)
{
	if (r->pid && child_wait(r->pid, patience_ms) < 0)
		child_kill(r->pid);
	kubectl_listen(r);
	quote(&r->said, said);
	if (r->pid)
		fd_drop(&r->errors);
	buf_free(&r->said);
	r->pid = 0;
}

#include "backends/rows/vm/qmp.h"

#include <poll.h>
#include <string.h>

#include "base/clock.h"
#include "base/coroutine.h"
#include "base/fd.h"
#include "base/mem.h"

enum { LINE_MOST = 1 << 20, STEP = 4096, MIGRATION_MS = 600000 };

static int hear(struct vm *m, int64_t deadline, struct err *e)
{
	if (m->heard.len > LINE_MOST)
		return err_set(e, 0, "QEMU sent nonsense");
	if (!clock_left(deadline) || coroutine_wait(m->control, POLLIN, clock_left(deadline)) <= 0)
		return err_set(e, ETIMEDOUT, "wait for QEMU");
	ssize_t n = read(m->control, buf_reserve(&m->heard, STEP), STEP);

	if (n <= 0)
		return err_set(e, 0, "QEMU has stopped");
	buf_resize(&m->heard, m->heard.len + (size_t)n);
	return 0;
}

static json_t *next(struct vm *m, int64_t deadline, struct err *e)
{
	const char *end;

	while (!(end = memchr(buf_text(&m->heard), '\n', m->heard.len)))
		if (hear(m, deadline, e) < 0)
			return NULL;
	size_t size = (size_t)(end - m->heard.data) + 1;
	json_t *message = json_loadb(m->heard.data, size, 0, NULL);

	buf_consume(&m->heard, size);
	if (!message)
		err_set(e, 0, "QEMU sent nonsense");
	return message;
}

/* A migration's events can come on either side of the reply. */
static int await(struct vm *m, const char *command, bool migration, struct err *e)
{
	int64_t deadline = clock_ms() + (migration ? MIGRATION_MS : m->patience_ms);

	for (bool answered = false; !answered || migration;) {
		AUTO_JSON json_t *message = next(m, deadline, e);
		const json_t *error = json_object_get(message, "error");
		const json_t *data = js_is(message, "event", "MIGRATION")
					     ? json_object_get(message, "data")
					     : NULL;

		if (!message)
			return -1;
		if (error)
			return err_set(e, 0, "QEMU refused %s: %.400s", command,
				       js_str(error, "desc", ""));
		if (migration && js_is(data, "status", "failed"))
			return err_set(e, 0,
				       "QEMU could not move the guest's memory; is the disk full?");
		answered |= json_object_get(message, "return") != NULL;
		migration &= !js_is(data, "status", "completed");
	}
	return 0;
}

static int send_command(struct vm *m, const char *command, json_t *arguments, int fd, struct err *e)
{
	AUTO_JSON json_t *message =
		json_pack("{ss so*}", "execute", command, "arguments", arguments);
	AUTO_BUF struct buf line = { 0 };

	js_line(&line, message);
	if (fd_send(m->control, line.data, line.len, &fd, fd >= 0) != (ssize_t)line.len)
		return err_set(e, 0, "QEMU has stopped");
	return 0;
}

int qmp_run(struct vm *m, const char *command, json_t *arguments, int fd, struct err *e)
{
	return send_command(m, command, arguments, fd, e) < 0 ? -1 : await(m, command, false, e);
}

int qmp_migrate(struct vm *m, const char *command, const char *uri, struct err *e)
{
	if (send_command(m, command, json_pack("{ss}", "uri", uri), -1, e) < 0)
		return -1;
	return await(m, command, true, e);
}

char *qmp_greet(struct vm *m, struct err *e)
{
	AUTO_JSON json_t *greeting = next(m, clock_ms() + m->patience_ms, e);
	int minor = 0, micro = 0;

	if (!greeting || qmp_run(m, "qmp_capabilities", NULL, -1, e) < 0)
		return NULL;
	json_unpack(greeting, "{s{s{s{si si si}}}}", "QMP", "version", "qemu", "major", &m->major,
		    "minor", &minor, "micro", &micro);
	return xasprintf("%d.%d.%d", m->major, minor, micro);
}

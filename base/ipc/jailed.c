#include "base/ipc/jailed.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/ipc/private.h"

enum { FAILED = 125, FAREWELL_MS = 1000, BUSY_GAP_MS = 500 };

struct channel *jailed_connect(char *const argv[], const struct channel_owner *owner, void *arg)
{
	struct stat st;

	if (fstat(JAILED_SOCKET, &st) < 0 || !S_ISSOCK(st.st_mode)) {
		fputs("This program is a part of bellglass, which runs it.\n", stderr);
		_exit(2);
	}
	fcntl(JAILED_SOCKET, F_SETFD, FD_CLOEXEC);
	prctl(PR_SET_NAME, argv[0]);
	return channel_new(JAILED_SOCKET, owner, arg);
}

void jailed_enter(struct channel *c, const struct jail *jail)
{
	struct err e = { 0 };

	if (jail_enter(jail, &e) < 0)
		jailed_fail(c, &e);
}

void jailed_begin(struct channel *c)
{
	channel_send(c, MESSAGE(jailed_ready, 0));
}

void jailed_fail(struct channel *c, const struct err *e)
{
	channel_send(c, MESSAGE_AT(err, e));
	channel_flush(c, FAREWELL_MS);
	_exit(FAILED);
}

void jailed_busy(struct channel *c)
{
	if (clock_left(c->busy_until))
		return;
	c->busy_until = clock_ms() + BUSY_GAP_MS;
	channel_pong(c);
	channel_flush(c, 0);
}

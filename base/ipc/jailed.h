/* A helper's own side of its life: see helper.h. */
#pragma once

#include "base/ipc/channel.h"
#include "base/jail.h"

enum { JAILED_SOCKET = 3 };

LAYOUT_EMPTY(jailed_ready)

/* First thing in main. Returns the channel to whoever started it. */
struct channel *jailed_connect(char *const argv[], const struct channel_owner *owner, void *arg);

/* Enters the jail, or fails. It must read nothing of the agent's before. */
void jailed_enter(struct channel *c, const struct jail *jail);

/* Says that it has set itself up. */
void jailed_begin(struct channel *c);

/* Says why it cannot run, and exits. Before jailed_begin, that keeps it from being restarted. */
_Noreturn void jailed_fail(struct channel *c, const struct err *e);

/* Long work calls this now and then, so that it is not taken for a hang. It is cheap. */
void jailed_busy(struct channel *c);

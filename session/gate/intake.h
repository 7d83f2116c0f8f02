/* The sandbox's listeners: new connections, DNS datagrams and notices of other UDP. */
#pragma once

#include "backends/sandbox/sandbox.h"
#include "session/gate/server.h"

void intake_open(struct server *s, enum listener_kind kind, int fd); /* Takes fd. */
void intake_close_all(struct server *s);

/* Answers the DNS queries that have come on a TCP connection. */
void intake_answer_stream(struct server *s, struct bufsock *w, const union address *from);

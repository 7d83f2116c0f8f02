/* What bellglass-host, inside, and the host say to each other, over a TCP connection. */
#pragma once

#include "base/ipc/channel.h"

/* In the folder of bellglass-host: the port, a space, and the token. */
#define HOST_ADDRESS_FILE "address"

enum { HOST_WORDS_SIZE = 32768 };

/* From inside. Nothing more is sent before the answer. */
struct host_request {
	char token[33];
	struct strv words;
};
LAYOUT(host_request, FIELD(token), FIELD_MAX(words, HOST_WORDS_SIZE))

struct host_refused {
	int status;
	bool unknown; /* No such command is offered. */
	const char *text;
};
LAYOUT(host_refused, FIELD(status), FIELD(unknown), FIELD(text))

/* The program's standard streams. It may have no input. */
struct host_started {
	struct descriptor in, out, errors;
};
LAYOUT(host_started, FIELD(in), FIELD(out), FIELD(errors))

/* Answered by `done` once all output is copied. A hang-up before that kills the program. */
struct host_ended {
	int status;
};
LAYOUT(host_ended, FIELD(status))

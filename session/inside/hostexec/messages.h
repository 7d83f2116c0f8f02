/* What bellglass-host, inside, and the supervisor say to each other: a type, a length, a body. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum frame_type {
	FRAME_RUN = 'R',     /* From inside: the token, then the words, each ended by NUL. */
	FRAME_UNKNOWN = 'U', /* Nothing like it is offered. The body says what is. */
	FRAME_GO = 'G',    /* It runs, and wants input. Nothing is sent from inside before this. */
	FRAME_INPUT = '0', /* An empty one ends the input. */
	FRAME_OUTPUT = '1',
	FRAME_ERRORS = '2',
	FRAME_STATUS = 'S', /* One byte, and the last frame. */
};

enum { FRAME_HEAD = 3, FRAME_BODY_MAX = 32768 };

/* In the folder of bellglass-host: the port, a space, and the token. */
#define FRAME_ADDRESS_FILE "address"

struct frame {
	uint8_t type;
	size_t size;
	char body[FRAME_BODY_MAX];
};

/* The body's size, from the first FRAME_HEAD bytes. */
size_t frame_size(const uint8_t *head);

/* These block, and fail once the peer has gone. */
bool frame_send(int sock, enum frame_type type, const void *body, size_t size);
bool frame_receive(int sock, struct frame *frame);

/* Sends one read's worth of fd. False at its end. */
bool frame_forward(int fd, int sock, enum frame_type type);

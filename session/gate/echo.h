/* Swapping a secret that a server repeats back to its placeholder, in a stream of any chunking. */
#pragma once

#include <event2/buffer.h>
#include <stdbool.h>

#include "base/buf.h"

struct echo {
	char *real;
	size_t size;
	char *shown;
	size_t shown_size;
	bool guarded;  /* `real` is in sodium memory. */
	bool wordlike; /* It holds no space, quote or control character. */
};

/* Zero is empty. */
struct echoes {
	struct echo *items;
	size_t count, room;
};

/* A value as it is, and in the encodings that servers use: URL, JSON, hexadecimal and base64. */
void echoes_learn(struct echoes *e, const char *value, size_t size, const char *placeholder);

/* One spelling that is of use for a single exchange. */
void echoes_add(struct echoes *e, const char *real, size_t size, const char *shown,
		size_t shown_size);
void echoes_free(struct echoes *e);

/* What to look for: echoes that are borrowed for the length of one call. */
struct echo_set {
	const struct echo **items;
	size_t count, room;
};

void echo_set_add(struct echo_set *set, const struct echoes *e);
bool echo_set_resizes(const struct echo_set *set);
void echo_set_free(struct echo_set *set);

enum {
	ECHO_LAST = 1,      /* Nothing follows, so nothing is kept back. */
	ECHO_SAME_SIZE = 2, /* Cut or pad the placeholder, inside frames that state their length. */
};

/* Moves bytes from in to out. What may be the start of an echo stays in `in`. */
void echo_swap(const struct echo_set *set, struct evbuffer *in, struct evbuffer *out,
	       unsigned flags);

/* The same for a whole string, which it replaces. */
void echo_swap_text(const struct echo_set *set, char **text);

/* Appends bytes as the inside of a JSON string. */
void echo_spell_json(struct buf *out, const char *bytes, size_t size);

/* Frees a buffer that held a secret. */
void echo_wipe(struct buf *b);
#define AUTO_WIPED __attribute__((cleanup(echo_wipe)))

/* Finding placeholders in a request, and putting their values in their places. */
#pragma once

#include "session/gate/head.h"
#include "session/gate/keyring.h"

struct swap {
	struct head *head;
	struct evbuffer *body; /* The whole of it, or NULL if it is streamed. */
	struct echoes *echoes; /* Gets the spellings that were sent, to be swapped back. */
};

/* Whether the request's body has to be read before the credential's use can be judged. */
bool swap_needs_body(const struct head *h, const struct credential *c);

/* Whether its placeholder stands where it may be swapped. */
bool swap_finds(const struct swap *s, const struct credential *c);

/* Whether its placeholder is anywhere in the head at all. */
bool swap_glimpses(const struct head *h, const struct credential *c);

/* Swaps the named credentials. */
int swap_apply(struct swap *s, const struct keyring *keys, const struct strv *names, struct err *e);

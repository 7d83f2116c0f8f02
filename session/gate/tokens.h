/* OAuth token responses (RFC 6749, 5.1), and what the sandbox gets in their place. */
#pragma once

#include "secrets/secret.h"

/* Members are NULL for what the response does not hold. */
struct tokens {
	char *body; /* The response, with placeholders for its tokens. */
	struct secret *access, *refresh;
	char *access_placeholder, *refresh_placeholder;
	char *account; /* Whose they are. */
};

/*
 * A JWT keeps its claims, which clients read, and loses its signature. `refresh_placeholder` is
 * used unless it is empty.
 */
int tokens_disguise(const char *response, size_t size, const char *label,
		    const char *refresh_placeholder, struct tokens *out, struct err *e);

void tokens_free(struct tokens *t);
#define AUTO_TOKENS __attribute__((cleanup(tokens_free)))

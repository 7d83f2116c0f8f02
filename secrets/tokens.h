/* OAuth token responses (RFC 6749, 5.1), and what the sandbox gets in their place. */
#pragma once

#include "secrets/secret.h"

enum { TOKENS_RESPONSE_MAX = 24 << 10 };
enum token_kind { TOKEN_ACCESS, TOKEN_REFRESH, TOKEN_IDENTITY, TOKEN_KINDS };

/* Members are NULL for what the response does not hold. */
struct tokens {
	char *body; /* The response, with placeholders for its tokens. */
	struct secret *access, *refresh;
	char *access_placeholder, *refresh_placeholder;
	char *account; /* Whose they are. */
};

/* For the login `label`. A JWT keeps its claims, which clients read, and loses its signature. */
char *tokens_placeholder(const char *label, enum token_kind kind, const char *token);

/* Unless they are empty, `member` has the access token and `refresh_placeholder` is used. */
int tokens_disguise(const char *response, size_t size, const char *label, const char *member,
		    const char *refresh_placeholder, struct tokens *out, struct err *e);

void tokens_free(struct tokens *t);
#define AUTO_TOKENS __attribute__((cleanup(tokens_free)))

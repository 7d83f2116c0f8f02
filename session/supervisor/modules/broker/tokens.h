/* OAuth token responses (RFC 6749, 5.1), and what the sandbox gets in their place. */
#pragma once

#include "base/js.h"

/*
 * Rewrites a response with placeholders for its tokens. A JWT keeps its claims, which clients read,
 * and loses its signature. `refresh_placeholder` is used if it is not NULL.
 *
 * Appends the access token, the refresh token and a JSON object, each on a line: {body, access,
 * refresh, account}, the new response, the two placeholders, and whose tokens they are if it says.
 * The first two lines are empty for a response with no tokens. It leaves copies of the tokens in
 * the heap, so it belongs in a child.
 */
int tokens_disguise(const char *response, size_t size, const char *label,
		    const char *refresh_placeholder, struct buf *out, struct err *e);

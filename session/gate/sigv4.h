/* AWS Signature Version 4, for requests that were signed with a placeholder. */
#pragma once

#include <event2/buffer.h>

#include "session/gate/head.h"

/* S3 signs a path as it is sent. The other services tidy it and encode it once more. */
enum sigv4_style { SIGV4_NO, SIGV4_S3, SIGV4_GENERAL };

/* Where the access key's id starts in an Authorization value of this scheme, or NULL. */
const char *sigv4_access_key(const char *authorization);

/* Whether the request is signed, and does not state its body's hash. */
bool sigv4_needs_body(const struct head *h);

/* In which style `key` gives the request's signature. body is NULL if it is streamed. */
enum sigv4_style sigv4_signed_with(const struct head *h, struct evbuffer *body, const char *key);

/* Replaces the signature, over the same headers. */
int sigv4_sign(struct head *h, struct evbuffer *body, enum sigv4_style style, const char *key,
	       struct err *e);

/* The head or the trailers of an HTTP message, in any version. Order and letter case are kept. */
#pragma once

#include "session/gate/messages.h"

enum { HEAD_MAX = 64 << 10, HEAD_FIELDS_MAX = 256 };

struct header {
	char *name, *value;
};

/* Zero is empty. HTTP/2's :scheme and :authority are fields like any other. */
struct head {
	char *method, *target; /* Of a request. */
	int status;            /* Of a response. */
	char *reason;
	bool old; /* HTTP/1.0. */
	struct header *fields;
	size_t count, room, size;
};

/* False, adding nothing, past the limits. */
bool head_add(struct head *h, const char *name, size_t name_size, const char *value, size_t size);

/* Names are compared without regard to case. */
const char *head_get(const struct head *h, const char *name);
size_t head_count(const struct head *h, const char *name);
void head_set(struct head *h, const char *name, const char *value); /* NULL removes them all. */

/* Whether a field holds `token` in its comma-separated list. */
bool head_lists(const struct head *h, const char *name, const char *token);

/* Whether a field's value begins so, in any case. */
bool head_begins(const struct head *h, const char *name, const char *prefix);

/* Wipes *text, which may hold a secret, and puts a copy of `with` there. */
void head_replace(char **text, const char *with);

struct head head_take(struct head *h);
void head_free(struct head *h);

/* Reads the host of an http:// or https:// URL. Returns what follows it, or NULL. */
const char *head_split_url(const char *url, struct endpoint *out);

/* For the supervisor. It borrows the method, and its path is to be freed. */
struct request_line head_describe(const char *method, const char *target);

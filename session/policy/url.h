/* URLs as users and their tools write them, and the one form of a path that rules match. */
#pragma once

#include "base/err.h"
#include "session/policy/address.h"

struct url {
	bool tls;
	bool has_login;     /* It holds a user name, and perhaps a password. */
	struct endpoint at; /* With the scheme's port if none is given. */
	const char *rest;   /* Within the text: the path and the query. */
};

/* Without a scheme it is https. The error never quotes the text, which may hold a password. */
int url_parse(const char *text, struct url *out, struct err *e);

/*
 * Returns the path of a request target, to be freed: no query, unreserved characters decoded, other
 * escapes in upper case, bytes outside printable ASCII escaped, runs of slashes merged and dot
 * segments resolved. *ambiguous (may be NULL) says that servers differ on which path is meant, so
 * that no rule should allow it by its path.
 */
char *url_path_normalise(const char *target, bool *ambiguous);

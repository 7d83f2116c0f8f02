/* URLs as users and their tools write them. */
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

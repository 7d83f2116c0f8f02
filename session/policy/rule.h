/* Rules: [METHOD ]HOST[:PORT][/PATH], as docs/reference/egress.md describes them. */
#pragma once

#include "base/err.h"
#include "session/policy/address.h"

enum { RULE_WEB_PORTS = 0, RULE_ANY_PORT = -1, RULE_PATH_SIZE = 1024 };

struct rule {
	char method[24];      /* Empty for any. */
	char host[HOST_SIZE]; /* A name, "*.name", "*", an address, or a range of addresses. */
	int port;
	char path[RULE_PATH_SIZE]; /* Normalised. Empty for any. */
	bool exact;                /* That path alone, and a * in it is no wildcard. */
};

/* What a rule is matched against. */
struct target {
	const char *host;
	int port;
	const char *method, *path; /* NULL for a connection, whose requests are not known yet. */
	bool ambiguous;            /* Servers differ on which path is meant. */
	bool is_private;           /* A private address, which no wildcard allows. */
};

struct rule_text {
	char text[HOST_SIZE + RULE_PATH_SIZE + 48];
};

int rule_parse(const char *text, struct rule *out, struct err *e);

/* Reads "METHOD", "/PATH" or "METHOD /PATH" into a rule that has its host. */
int rule_narrow(struct rule *r, const char *text, struct err *e);

/* The rule for exactly this target. False if its method or path does not fit in one. */
bool rule_of(const struct target *t, struct rule *out);

/* The form that rule_parse reads back as the same rule. */
struct rule_text rule_show(const struct rule *r);

/* HOST:PORT, with brackets around an IPv6 address. */
struct rule_text rule_endpoint(const char *host, int port);

/* Whether it has a method or a path, and so needs to see requests. */
bool rule_is_narrow(const struct rule *r);

/* Whether a host is a private address as it stands, before any lookup. */
bool rule_host_is_private(const char *host);

/* Where there is doubt, a denying rule matches and an allowing one does not. */
bool rule_names_host(const struct rule *r, const struct target *t, bool denying);
bool rule_covers_port(const struct rule *r, int port);
bool rule_covers_request(const struct rule *r, const struct target *t, bool denying);

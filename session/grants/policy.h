/* The rules that settings give, presets expanded, and what they say about a URL. */
#pragma once

#include "session/config/settings.h"
#include "session/grants/grants.h"

/* Adds the rules that a value stands for: itself, or a preset's. May run the user's tools. */
int policy_expand(const struct settings *settings, const struct strv *writable, const char *value,
		  struct strv *rules, struct err *e);

/* Adds egress.allow, egress.deny and egress.quiet. No program is run from `writable`. */
int policy_load(struct grants *g, const struct settings *settings, const struct strv *writable,
		struct err *e);

/* {verdict, rule, origin, host, port}, with {method, path} where they were matched. */
json_t *policy_explain(const struct grants *g, const char *method, const char *url, struct err *e);

/* What the scanners behind mask_find share. Offsets are into `text`, which ends in a NUL. */
#pragma once

#include "secrets/secret.h"
#include "session/policy/mask.h"

struct mask_scan {
	const struct secret *file; /* The same bytes, as dotenv_next takes them. */
	const char *text;
	size_t size;
	const struct mask_policy *policy;
	struct mask_found *found; /* In no order, and they may overlap. */
	struct mask_found shown;  /* Values that the policy wants left alone. */
	bool overflowed;

	/* What the next value is said to have. */
	char name[MASK_NAME_MAX + 1], host[MASK_NAME_MAX + 1];
	bool bound, in_url;
};

void scan_add(struct mask_scan *s, size_t from, size_t to, enum mask_kind kind,
	      enum mask_evidence evidence);
void scan_set_name(struct mask_scan *s, size_t from, size_t to);

/* Takes the host from a URL, or from what follows its "//". */
void scan_set_host(struct mask_scan *s, size_t from, size_t to);

/* Judges the value of s->name. Returns whether nothing in it is left to look at. */
bool scan_value(struct mask_scan *s, size_t from, size_t to, bool secret_name);

enum {
	SCAN_RANDOM = 1,    /* Any word that looks random, and not only credentials in URLs. */
	SCAN_BIND = 2,      /* A URL's credentials are bound to its host. */
	SCAN_ONE_VALUE = 4, /* Spaces and quotes do not end a URL. */
};
void scan_tokens(struct mask_scan *s, size_t from, size_t to, unsigned flags);
bool scan_is_token(const char *word, size_t size);

/* Returns whether there was one. */
bool scan_keys(struct mask_scan *s, size_t from, size_t to);

/* How many bytes at the start of a binary key file say only that it is one. -1 for other files. */
int scan_binary_key(const char *bytes, size_t size);

/* Moves [*from, *to) on to the next line of a key's body, before `end`. False if there is none. */
bool scan_key_line(const char *text, size_t end, size_t *from, size_t *to);

/* Secrets by their names within one value, as in a query or in JSON. */
void scan_assignments(struct mask_scan *s, size_t from, size_t to);

void scan_env(struct mask_scan *s);
void scan_netrc(struct mask_scan *s);
void scan_settings(struct mask_scan *s, bool git);

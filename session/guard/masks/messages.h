/* What the supervisor and the masks say to each other. It also passes on git's filter_question. */
#pragma once

#include "session/inside/gitfilter/messages.h"
#include "session/policy/mask_config.h"

enum { MASK_ID_SIZE = 8, MASKS_REPORTED_MAX = 256 };

struct masks_setup {
	struct mask_config config;
	const char *marks, *kept; /* The project's two files. */
	struct descriptor key;    /* Yields the project's key. */
	struct strv revealed;     /* Ids. */
	bool git_dir;             /* The root is one. */
};
LAYOUT(masks_setup, FIELD_STRUCT(config, mask_config), FIELD(marks), FIELD(kept), FIELD(key),
       FIELD(revealed), FIELD(git_dir))

/* A call, answered with `done` once the next read has the value. */
struct masks_reveal {
	const char *id;
};
LAYOUT(masks_reveal, FIELD(id))

struct masks_value {
	char id[2 * MASK_ID_SIZE + 1];
	const char *name, *host;
	char *placeholder;
	struct bytes sealed; /* The value under the project's key, if it may be sent anywhere. */
};
LAYOUT(masks_value, FIELD(id), FIELD(name), FIELD(host), FIELD(placeholder), FIELD(sealed))

/* From the guard: what is masked in a file now. */
struct masks_report {
	const char *path;
	bool large; /* It is hidden whole. */
	const struct masks_value *values;
	size_t count;
};
LAYOUT(masks_report, FIELD(path), FIELD(large), FIELD_LIST(values, masks_value, MASKS_REPORTED_MAX))

/* The supervisor has the words for these. */
enum masks_reason {
	REFUSED_LOST,
	REFUSED_BARED,
	REFUSED_LARGE,
	REFUSED_SKIPPED,
	REFUSED_FULL,
	REFUSED_GUESSES,
	REFUSED_COMMIT,
};

struct masks_refusal {
	const char *path, *name; /* The name is a value's, or empty. */
	enum masks_reason why;
};
LAYOUT(masks_refusal, FIELD(path), FIELD(name), FIELD(why))

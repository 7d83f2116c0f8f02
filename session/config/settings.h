/*
 * A session's settings: config keys in git's syntax, of which the command line's options are one
 * more source. From weakest to strongest: the agent's profile, the user's config, the project's,
 * the workspace's trusted .bellglass, options. schema.h lists the keys.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/js.h"
#include "base/strv.h"

enum setting_type {
	SETTING_TEXT,
	SETTING_BOOL, /* Its option takes no value. */
	SETTING_NUMBER,
	SETTING_SIZE,
	SETTING_TIME,
	SETTING_PATH, /* Made absolute when read; ~/ is the user's home. */
};

/* Tables of these end with a NULL key. */
struct setting_spec {
	const char *key;    /* "egress.allow". In "secret.*.host", * is any subsection. */
	const char *option; /* "allow" for --allow, "C" for -C, or NULL. */
	const char *value;  /* Its name in help: "RULE". With a | in it, the only choices. */
	const char *help;
	enum setting_type type;
	bool many;            /* Values add up. Otherwise the strongest wins. */
	const char *fallback; /* The default, or NULL. */
	int (*check)(const char *value, struct err *e); /* May be NULL. */
	bool option_only;                               /* Refused in a file. */
};

enum setting_source { FROM_PROFILE, FROM_USER, FROM_PROJECT, FROM_WORKSPACE, FROM_OPTION };

struct setting {
	char *key;
	char *subsection; /* What stood for *, or NULL. */
	char *value;
	char *origin; /* "FILE:LINE" or "--option", for messages. */
	enum setting_source source;
	const struct setting_spec *spec;
};

struct settings;

/* `tables` is NULL-ended and is copied; the tables themselves must last. */
struct settings *settings_new(const struct setting_spec *const tables[]);
void settings_free(struct settings *s); /* Accepts NULL. */

static inline void settings_drop(struct settings **s)
{
	settings_free(*s);
}
#define AUTO_SETTINGS __attribute__((cleanup(settings_drop)))

/* Checks and adds one value. */
int settings_add(struct settings *s, const char *key, const char *value, enum setting_source source,
		 const char *origin, struct err *e);

/* Adds the entries of a file that was read already. Relative paths start from `base`, if given. */
int settings_add_file(struct settings *s, const char *name, const struct buf *bytes,
		      enum setting_source source, const char *base, struct err *e);

/* Reads options up to the command, whose index in argv it returns. argv[0] is an argument too. */
int settings_parse_options(struct settings *s, char *const argv[], struct err *e);

/* Reads one without checking or adding it, and returns how many words it has. *value may be NULL.
 */
int settings_read_option(const struct settings *s, char *const words[],
			 const struct setting_spec **which, const char **value, struct err *e);

/* Adds the files that apply. With a NULL workspace, the user's alone; command may be NULL too. */
int settings_load(struct settings *s, const char *workspace, const char *command, struct err *e);

/* The strongest value, or the fallback. Values were checked when added, so these cannot fail. */
const char *settings_text(const struct settings *s, const char *key); /* NULL if neither. */
bool settings_bool(const struct settings *s, const char *key);
int64_t settings_number(const struct settings *s, const char *key); /* Bytes, ms; 0 if neither. */

/*
 * The value after `previous` (NULL: the first) whose key or spec's key is `key`, weakest first. A
 * NULL key matches all.
 */
const struct setting *settings_next(const struct settings *s, const char *key,
				    const struct setting *previous);

/* For a key whose values add up: whether this is one, and all of them. */
bool settings_has(const struct settings *s, const char *key, const char *value);
void settings_values(const struct settings *s, const char *key, struct strv *out);

/* Every declared key in order, for help and the manual. NULL past the end. */
const struct setting_spec *settings_spec_at(const struct settings *s, size_t index);

/* The file of a project's own settings, which lies outside its workspace. */
char *settings_project_file(const char *workspace, struct err *e);

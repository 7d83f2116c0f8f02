/*
 * Every config key and option, in one keys_SUBJECT.c for each subject. The client checks values by
 * these tables and the supervisor reads them, so a value's parser lives beside its key.
 */
#pragma once

#include "session/config/settings.h"

struct limits;

extern const struct setting_spec session_keys[], sandbox_keys[], agent_keys[], vm_keys[],
	checkpoint_keys[], egress_keys[], port_keys[], host_keys[], terminal_keys[], ui_keys[],
	board_keys[], remote_keys[], pod_keys[];

/* Empty settings that know every key. */
struct settings *session_settings(void);

int schema_check_rule(const char *value, struct err *e);        /* A rule, or a preset's name. */
int schema_check_secret_host(const char *value, struct err *e); /* A rule that may own a secret. */
int schema_check_home_path(const char *path, struct err *e);    /* Relative, and without "..". */

/* The value of a --weaken word, or 0. */
unsigned weaken_named(const char *word);
int weaken_check(const char *word, struct err *e);
json_t *weaken_words(unsigned weaken);

int limits_from_settings(const struct settings *from, struct limits *out, struct err *e);

/* Reads [HOSTPORT:]PORT. */
int port_pair_parse(const char *text, unsigned short *host_port, unsigned short *port,
		    struct err *e);

/* Splits a host.command into its words. */
int host_command_split(const char *line, struct strv *words, struct err *e);

/* How long an unlocked vault's key is kept, for secrets/unlock.h. */
struct settings;
int64_t schema_vault_keep(const struct settings *settings);

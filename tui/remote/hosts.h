/* What this machine remembers of others, in the state directory. Only the user's acts add to it. */
#pragma once

#include "base/js.h"

int hosts_check_name(const char *host, struct err *e);

/* An object by name, of {secrets, shown, recordings}. Empty if there is no file yet. */
json_t *hosts_load(struct err *e);

/* Puts a host on the board, and adds to the secrets that were offered to it. secrets may be NULL.
 */
int hosts_note(const char *host, const struct strv *secrets, struct err *e);
int hosts_forget(const char *host, struct err *e);

bool hosts_is_known(const char *host);
bool hosts_was_offered(const char *host, const char *secret);

/* Keeps what `pending` has shown of the requests of a session that would act on this machine. */
int hosts_note_shown(const char *host, const char *session, const json_t *requests, struct err *e);
bool hosts_was_shown(const char *host, const char *session, const json_t *request);

/* A session's recording, as recordings.h describes it. NULL is none. */
int hosts_note_recording(const char *host, const char *session, json_t *recording, struct err *e);
json_t *hosts_recording(const char *host, const char *session);

/* For HOST:NAME, the host, to be freed, and in *name the rest. Otherwise NULL. */
char *hosts_split(const char *whole, const char **name);

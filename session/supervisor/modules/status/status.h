/*
 * What the session is at: the topic `status`, and session/records/status_record.h. Other modules
 * tell it what happens, and it keeps no timer running while the session rests. The module hook
 * `status_changed` hears of each change.
 */
#pragma once

#include "session/supervisor/core/session.h"

/* The topic, borrowed. NULL before the session is prepared. */
const json_t *status_now(const struct session *s);

/* Sets one member, and takes the value. */
void status_set(struct session *s, const char *key, json_t *value);

/* Writes it down now, for a reply after which a script may read it. */
void status_flush(struct session *s);

/* A sign that the agent is at work. Cheap. */
void status_stir(struct session *s);

/* Whether the agent's screen calls for the user, by a bell or a question. */
void status_called(struct session *s, bool called);

/* Something has begun (1) or ended (-1) that is work although it is silent. 0 ends them all. */
void status_busy(struct session *s, int change);

/* The user has sent the agent a prompt. The first one is the session's task. */
void status_prompted(struct session *s, const char *text);

/* A response of a model's has reported these. */
void status_spend(struct session *s, int64_t input, int64_t cached, int64_t output);

/* The topic `changes` has a new value, or files have been edited (NULL). */
void status_files_changed(struct session *s, const json_t *changes);

/* Counts the changes now. `done` gets a digest of them, or NULL. Cancels the last `done`. */
typedef void status_counted(struct session *s, const char *digest);
void status_count(struct session *s, status_counted *done);

/* The digest of the last count. NULL before the first, and while one is due. */
const char *status_digest(const struct session *s);

/* Whether the agent has shown no sign of work for a while. */
bool status_resting(const struct session *s);

/* Goes up with each sign of work. */
uint64_t status_stirs(const struct session *s);

/* The agent has written all that is here. `dir` holds the file that the message names. */
#pragma once

#include "base/js.h"
#include "session/home/messages.h"

int seed_apply(int dir, const struct seed *seed, struct err *e);

int login_file_exchange(int dir, const struct login_exchange *login, struct login_exchanged *out,
			struct err *e);

/* The members of this file that were set at the start, or NULL. */
json_t *seed_record(int dir, const char *name);

/* Sets the members in an object: those that replace, or else the defaults. */
void seed_set_members(json_t *object, const struct seed *seed, bool replacing);

void seed_edit_toml(const struct seed *seed, struct buf *text);

/* The caller frees the members of out. */
int token_file_read(int dir, const struct token_file *f, struct tokens_found *out, struct err *e);

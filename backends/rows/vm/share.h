/*
 * The host's files, served by two jailed virtiofsd processes: one for the root filesystem, which
 * the guest may cache, and one for the rest, which it may not. They see the plan's tree and no
 * more, so what is hidden or read-only stays so whatever the guest's kernel asks.
 */
#pragma once

#include "backends/sandbox/backend.h"

enum share_kind { SHARE_BASE, SHARE_FILES, SHARES };

char *share_program(const struct launch *plan, struct err *e); /* To be freed. plan may be NULL. */

struct share *share_start(struct sandbox *box, struct err *e);
void share_stop(struct share *share); /* Accepts NULL. */

/* Hands over the connection to one of them. */
int share_take(struct share *share, enum share_kind kind);

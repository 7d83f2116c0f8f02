/*
 * Writes comments and reverts as one message. Each line but the first begins with a bar, which is a
 * syntax error in any shell: so whatever the files hold, a shell that gets the message runs none.
 */
#pragma once

#include "session/supervisor/core/session.h"

void compose_review(const struct session *s, const json_t *comments, struct buf *out);

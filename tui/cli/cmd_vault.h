/* What a session needs from the user before it starts, while there is a terminal to ask on. */
#pragma once

#include "session/config/settings.h"

/* Confirms each --reveal. If an entry is granted, *key becomes a pipe with the vault's key. */
int vault_before_start(struct settings *settings, int *key, struct err *e);

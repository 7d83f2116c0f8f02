/* What names.c shares with the making of regular files. */
#pragma once

#include "session/fileserver/find.h"

/* The permissions that the agent may give: nothing that it writes runs as anybody else. */
mode_t names_mode(mode_t mode, bool directory);

/* Gives what root's server has just made to the tree's owner. */
void names_own(const struct server *s, const struct found *f);

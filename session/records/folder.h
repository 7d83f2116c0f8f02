/*
 * Knows a folder by what it is, not by where: by its inode and the time at which that was made,
 * neither of which an agent can set. Paths are absolute and link-free; results are to be freed.
 */
#pragma once

#include <stdbool.h>

/* NULL if nothing is there, or if its filesystem keeps nothing lasting to know it by. */
char *folder_identity(const char *path);

bool folder_is(const char *path, const char *identity);

/* Where the folder was when a session last started in it, if it is still there. Or NULL. */
char *folder_last_seen(const char *identity);

/*
 * A file name for what is kept about a folder. It stays when the folder moves. A new folder at an
 * old path takes over that name, unless the old folder is known to be elsewhere.
 */
char *folder_name(const char *path);

/* The same for its checkpoint store, which is never taken over. */
char *folder_store_name(const char *path);

/* Makes those answers last. Without it a folder is only known by its path. */
void folder_register(const char *path);

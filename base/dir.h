/* Directories, by descriptor. These fail with -1 and errno. */
#pragma once

#include "base/strv.h"

/* Adds the names in a newly opened directory, without . and .., in no order. */
int dir_list(int fd, struct strv *out);
int dir_list_path(const char *path, struct strv *out); /* Follows links. */

/* Opens a directory below top, following no link. path may be "", or longer than PATH_MAX. */
int dir_open_beneath(int top, const char *path);

/* The same for the directory that holds path. *name is set to the last part of path. */
int dir_open_parent(int top, const char *path, const char **name);

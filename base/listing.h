/* The entries of a directory, up to a limit. */
#pragma once

#include <dirent.h>

#include "base/strv.h"

/* Adds the whole path of each entry of that DT_ type (DT_UNKNOWN: any), among the first `most`. */
void listing_add(const char *dir, unsigned char type, size_t most, struct strv *out);

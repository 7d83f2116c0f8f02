/* The secret names, for git's attributes. */
#pragma once

#include "base/strv.h"

/* Adds a pattern for each secret name, and for the usual names of private keys. */
void mask_name_globs(struct strv *out);

/* Placeholders: what the agent holds instead of a secret. */
#pragma once

#include <stddef.h>

enum { PLACEHOLDER_MIN = 8 };

/*
 * A string with the length, the alphabet and the issuer's prefix of value, and nothing else of it.
 * It depends on those and on label alone, so it is the same in every run and after a key is
 * rotated. A value shorter than PLACEHOLDER_MIN gets a longer one. The caller frees it.
 */
char *placeholder_make(const char *label, const char *value, size_t size);

/* Placeholders: what the agent holds instead of a secret. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { PLACEHOLDER_MIN = 8, PLACEHOLDER_SEED_SIZE = 32 };

/*
 * A string with the length, the alphabet and the issuer's prefix of value, and nothing else of it.
 * It depends on those and on label alone, so it is the same in every run and after a key is
 * rotated. A value shorter than PLACEHOLDER_MIN gets a longer one. The caller frees it.
 */
char *placeholder_make(const char *label, const char *value, size_t size);

/* The same from a seed, with exactly `size` bytes and no NUL after them. It is never the value. */
void placeholder_fill(const unsigned char seed[PLACEHOLDER_SEED_SIZE], const char *value,
		      size_t size, char *out);

/* Whether the value starts as the tokens of a well-known service do. */
bool placeholder_has_issuer(const char *value, size_t size);

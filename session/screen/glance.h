/* What a person would tell at a glance from a screen's text, before and after they typed. */
#pragma once

#include <stdbool.h>

bool glance_shows(const char *text, const char *before, const char *now);
bool glance_same_words(const char *a, const char *b); /* Whatever the spaces and borders. */

const char *glance_last_word(const char *text);

/* What a person would tell at a glance from a screen's text, before and after they typed. */
#pragma once

#include <stdbool.h>

bool glance_shows(const char *text, const char *before, const char *now);
bool glance_same_words(const char *a, const char *b); /* Whatever the spaces and borders. */

/* The text is still in its box, with the same border and footer below, and a blank line more. */
bool glance_grew_a_line(const char *text, const char *before, const char *now);

const char *glance_last_word(const char *text);

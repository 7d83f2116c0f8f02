/* Which words of a line differ from the line that it replaces. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/*
 * Sets changed[i] for each byte of `text` in a word that `other` lacks, and clears the rest. Marks
 * nothing if the lines have too little in common for that to help.
 */
void words_compare(const char *text, const char *other, bool *changed);

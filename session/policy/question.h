/* Recognises a program's question to the user in the text of its screen. */
#pragma once

#include <stdbool.h>

/* The cursor's line ends in a question mark, or offers yes and no. */
bool question_at_cursor(const char *line);

/* The screen has a menu of consents, with a mark at the chosen one. */
bool question_in_menu(const char *screen);

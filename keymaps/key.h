/* A key with its modifiers, and its name in keymaps, options and help. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/err.h"

/* The bits are those of xterm's and kitty's modifier parameter, less one. */
enum { KEYMOD_SHIFT = 1, KEYMOD_ALT = 2, KEYMOD_CTRL = 4, KEYMOD_SUPER = 8 };

/* A code is a Unicode character, or one of these. (ncurses owns the KEY_ names.) */
enum {
	KEYCODE_NONE = 0,
	KEYCODE_TAB = '\t',
	KEYCODE_ENTER = '\r',
	KEYCODE_ESCAPE = 0x1b,
	KEYCODE_BACKSPACE = 0x7f,
	KEYCODE_UP = 0x110000,
	KEYCODE_DOWN,
	KEYCODE_LEFT,
	KEYCODE_RIGHT,
	KEYCODE_HOME,
	KEYCODE_END,
	KEYCODE_PAGE_UP,
	KEYCODE_PAGE_DOWN,
	KEYCODE_INSERT,
	KEYCODE_DELETE,
	KEYCODE_F1, /* Fn is KEYCODE_F1 + n - 1. */
	KEYCODE_F24 = KEYCODE_F1 + 23,
};

/* Ctrl-A is { 'a', KEYMOD_CTRL }, and Shift-A is { 'A', 0 }. */
struct key {
	uint32_t code;
	unsigned mods;
};

/* Brings the spellings of one key together: a control byte becomes Ctrl and its character, and
 * Shift on a character goes into the character. */
struct key key_normal(struct key key);

/* Compares normal forms. */
bool key_equal(struct key a, struct key b);

/* The character that the key types into a text field, or 0. */
uint32_t key_character(struct key key);

/* Reads "y", "Ctrl-]", "C-]", "^]", "Alt-x", "M-x", "Shift-Tab", "PageUp", "F5" or "Space". */
int key_parse(const char *text, struct key *out, struct err *e);

struct key_text {
	char text[40];
};
struct key_text key_long(struct key key);  /* "Ctrl-]" */
struct key_text key_short(struct key key); /* "^]" */

/* What the user's terminal sends, decoded. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "keymaps/key.h"

enum { INPUT_PASTE_MAX = 16 << 20 };

enum input_kind {
	INPUT_KEY,
	INPUT_PASTE,         /* One whole bracketed paste. */
	INPUT_PASTE_REFUSED, /* One of more than INPUT_PASTE_MAX bytes, which was dropped. */
	INPUT_MOUSE,
	INPUT_FOCUS,
};

enum mouse_action { MOUSE_PRESS, MOUSE_RELEASE, MOUSE_DRAG, MOUSE_MOVE, MOUSE_WHEEL };
enum mouse_button { MOUSE_LEFT, MOUSE_MIDDLE, MOUSE_RIGHT, MOUSE_NO_BUTTON };
enum mouse_wheel { WHEEL_UP, WHEEL_DOWN, WHEEL_LEFT, WHEEL_RIGHT };

struct mouse {
	enum mouse_action action;
	int button;    /* An enum mouse_button, or for MOUSE_WHEEL an enum mouse_wheel. */
	int row, col;  /* On the whole terminal, from 0. */
	unsigned mods; /* As a key's. */
};

struct input {
	enum input_kind kind;
	struct key key;
	struct mouse mouse;
	const char *text; /* A paste: any bytes, lent. */
	size_t size;
	bool focused;
};

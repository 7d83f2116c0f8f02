/* What a program has asked of its terminal. */
#pragma once

#include <stdint.h>

enum {
	MODE_CURSOR_KEYS = 1 << 0,
	MODE_REVERSE = 1 << 1,
	MODE_ORIGIN = 1 << 2,
	MODE_WRAP = 1 << 3,
	MODE_CURSOR = 1 << 4,
	MODE_MOUSE_CLICK = 1 << 5,
	MODE_MOUSE_DRAG = 1 << 6,
	MODE_MOUSE_MOVE = 1 << 7,
	MODE_MOUSE_SGR = 1 << 8,
	MODE_FOCUS = 1 << 9,
	MODE_WHEEL_KEYS = 1 << 10,
	MODE_ALTERNATE = 1 << 11,
	MODE_PASTE = 1 << 12,
	MODE_SYNCHRONIZED = 1 << 13,
	MODE_INSERT = 1 << 14,
	MODE_NEWLINE = 1 << 15,
	MODE_MOUSE = MODE_MOUSE_CLICK | MODE_MOUSE_DRAG | MODE_MOUSE_MOVE,
};

/* The kitty keyboard protocol's flags that are honoured. Releases and repeats are not reported. */
enum { KITTY_DISAMBIGUATE = 1, KITTY_ALTERNATES = 4, KITTY_ALL_KEYS = 8, KITTY_TEXT = 16 };

struct modes {
	uint32_t on;
	uint8_t kitty;
	uint8_t other_keys; /* xterm's modifyOtherKeys: 0, 1 or 2. */
	uint8_t shape;      /* The cursor's, as in DECSCUSR. */
};

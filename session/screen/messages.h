/*
 * What bellglass-screen says and is told. It reads one task's terminal, so neither the supervisor
 * nor a viewer believes it. A viewer is a client's pane, with a channel and a frame of its own.
 */
#pragma once

#include "base/ipc/channel.h"
#include "session/cells/cell.h"

/* Text is cut off once it is past SCREEN_TEXT_MAX. */
enum { SCREEN_TEXT_MAX = 2 << 20, SCREEN_TITLE_MAX = 256, SCREEN_NOTIFY_MAX = 512 };

/* The supervisor's first message. */
struct screen_setup {
	struct descriptor terminal;
	int rows, cols;
	uint64_t scrollback;
	const char *modes; /* The last screen_modes of the process that this one replaces. */
};
LAYOUT(screen_setup, FIELD(terminal), FIELD(rows), FIELD(cols), FIELD(scrollback), FIELD(modes))

/* From the supervisor: a new viewer. */
struct screen_attach {
	struct descriptor socket, frame;
};
LAYOUT(screen_attach, FIELD(socket), FIELD(frame))

/* From the supervisor, which gets a screen_text back. */
struct screen_read {
	bool history;
	bool drain;  /* The task has ended: read what it left in the terminal first. */
	bool replay; /* The text is output that draws it all again, for screen_setup's `modes`. */
};
LAYOUT(screen_read, FIELD(history), FIELD(drain), FIELD(replay))

struct screen_text {
	const char *text;
	bool whole;
};
LAYOUT(screen_text, FIELD_MAX(text, 2 * (size_t)SCREEN_TEXT_MAX), FIELD(whole))

/* To the supervisor: output that would give a new screen this one's modes for input. */
struct screen_modes {
	const char *text;
};
LAYOUT(screen_modes, FIELD_MAX(text, 256))

/* To the supervisor: the paths that errors have named, as in session/policy/mentions.h. */
struct screen_errors {
	struct strv missing, read_only;
};
LAYOUT(screen_errors, FIELD(missing), FIELD(read_only))

/* To the supervisor, a few times a second at most. */
struct screen_signs {
	bool changed; /* Its text. */
	bool calls;   /* It shows a question, or has rung and had no input since. */
};
LAYOUT(screen_signs, FIELD(changed), FIELD(calls))

/* From a viewer, its pane's size. To the supervisor, the size that the task must now have. */
struct screen_size {
	int rows, cols;
};
LAYOUT(screen_size, FIELD(rows), FIELD(cols))

/* From either: bytes for the task. */
struct screen_input {
	struct bytes bytes;
	bool passive; /* Such as the mouse passing over, which does not show a viewer to be in use.
		       */
};
LAYOUT(screen_input, FIELD(bytes), FIELD(passive))

/*
 * From the supervisor: types a message, and answers with screen_typed when Enter may follow. All
 * other input is held back until screen_enter, which is answered with `done`.
 */
struct screen_message {
	const char *text;
	bool agent; /* The task is known to have a prompt that takes pastes and shows them. */
};
LAYOUT(screen_message, FIELD(text), FIELD(agent))

struct screen_typed {
	bool echoed;
};
LAYOUT(screen_typed, FIELD(echoed))
LAYOUT_EMPTY(screen_enter)

/* To a viewer: its frame has been written. Each text counts only if its effect's bit is set. */
struct screen_frame {
	unsigned effects;
	const char *title, *notify, *clipboard; /* The last is base64. */
};
LAYOUT(screen_frame, FIELD(effects), FIELD_MAX(title, SCREEN_TITLE_MAX),
       FIELD_MAX(notify, SCREEN_NOTIFY_MAX), FIELD_MAX(clipboard, SCREEN_TEXT_MAX))

/* Before each screen_frame, to a viewer that has sent screen_remote: see frame_patch.h. */
struct screen_patch {
	struct bytes bytes;
};
LAYOUT(screen_patch, FIELD(bytes))
LAYOUT_EMPTY(screen_remote)

/* The rest are a viewer's. This one says that it has copied the last frame. */
LAYOUT_EMPTY(screen_next)

struct screen_scroll {
	int64_t top; /* The row where its frames start, or -1 to follow the screen. */
};
LAYOUT(screen_scroll, FIELD(top))

struct screen_colours {
	struct bytes slots; /* COLOUR_SLOTS colours of the user's terminal, 0 where unknown. */
};
LAYOUT(screen_colours, FIELD(slots))

LAYOUT(position, FIELD(row), FIELD(col))

/* Gets the screen_range of the match back, or is refused. */
struct screen_search {
	const char *text;
	bool backward;
	struct position from;
};
LAYOUT(screen_search, FIELD(text), FIELD(backward), FIELD_STRUCT(from, position))

/* As a call, gets a screen_text back. */
struct screen_range {
	struct position from, to;
};
LAYOUT(screen_range, FIELD_STRUCT(from, position), FIELD_STRUCT(to, position))

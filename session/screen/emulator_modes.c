/* Modes, the saved cursor, the alternate screen and resets. */
#include <sys/param.h>

#include "base/mem.h"
#include "session/screen/emulator_private.h"

enum { KITTY_FLAGS = KITTY_DISAMBIGUATE | KITTY_ALTERNATES | KITTY_ALL_KEYS | KITTY_TEXT };
enum { UNKNOWN, SET, RESET, ALWAYS_SET };

static const struct mode_name {
	int number;
	uint32_t bit;
	bool private;
	bool for_input;
} names[] = {
	{ 4, MODE_INSERT, false, false },       { 20, MODE_NEWLINE, false, true },
	{ 1, MODE_CURSOR_KEYS, true, true },    { 5, MODE_REVERSE, true, false },
	{ 6, MODE_ORIGIN, true, false },        { 7, MODE_WRAP, true, false },
	{ 25, MODE_CURSOR, true, false },       { 47, MODE_ALTERNATE, true, false },
	{ 1000, MODE_MOUSE_CLICK, true, true }, { 1002, MODE_MOUSE_DRAG, true, true },
	{ 1003, MODE_MOUSE_MOVE, true, true },  { 1004, MODE_FOCUS, true, true },
	{ 1006, MODE_MOUSE_SGR, true, true },   { 1007, MODE_WHEEL_KEYS, true, true },
	{ 1047, MODE_ALTERNATE, true, false },  { 1049, MODE_ALTERNATE, true, true },
	{ 2004, MODE_PASTE, true, true },       { 2026, MODE_SYNCHRONIZED, true, false },
};

static uint32_t bit_of(bool private, int number)
{
	for (size_t i = 0; i < COUNT(names); i++)
		if (names[i].private == private && names[i].number == number)
			return names[i].bit;
	return 0;
}

static void set_bits(struct emulator *em, uint32_t bits, bool on)
{
	em->modes.on = on ? em->modes.on | bits : em->modes.on & ~bits;
	vt_sync_modes(em, bits);
}

void modes_save_cursor(struct emulator *em)
{
	em->buffer->saved = (struct saved_cursor){ emulator_cursor(em), em->pen, em->charsets,
						   em->modes.on & MODE_ORIGIN };
}

void modes_restore_cursor(struct emulator *em)
{
	const struct saved_cursor *saved = &em->buffer->saved;

	em->pen = saved->pen;
	em->charsets = saved->charsets;
	vt_sync_charsets(em);
	set_bits(em, MODE_ORIGIN, saved->origin);
	vt_move(em, saved->at);
}

static void switch_buffer(struct emulator *em, bool alternate, bool with_cursor)
{
	if (alternate == (em->buffer != em->buffers))
		return;
	if (alternate) {
		if (with_cursor)
			modes_save_cursor(em);
		em->main_at = emulator_cursor(em);
		grid_init(&em->buffers[1].grid, em->rows, em->cols);
	} else {
		grid_free(&em->buffers[1].grid);
	}
	em->buffer = &em->buffers[alternate];
	em->modes.kitty = em->buffer->kitty_now;
	em->next_col = -1;
	if (!alternate && with_cursor)
		modes_restore_cursor(em);
}

static void set_mode(struct emulator *em, bool private, int number, bool on)
{
	uint32_t bit = bit_of(private, number);
	bool settles = bit & em->modes.on & MODE_SYNCHRONIZED && !on;

	if (bit & MODE_MOUSE)
		set_bits(em, MODE_MOUSE, false);
	set_bits(em, bit, on);
	if (bit == MODE_ALTERNATE) {
		switch_buffer(em, on, number == 1049);
	} else if (bit == MODE_ORIGIN) {
		vt_csi(em, 'H', -1, -1);
	} else if (private && number == 1048) {
		(on ? modes_save_cursor : modes_restore_cursor)(em);
	} else if (private && number == 3) {
		/* The pane cannot change to 132 columns, but programs count on the clearing. */
		vt_start(em, (struct point){ 0, 0 });
		vt_csi(em, 'J', 2, -1);
	} else if (settles && em->settled) {
		em->settled(em->arg);
	}
}

static void report_mode(struct emulator *em, bool private, int number)
{
	uint32_t bit = bit_of(private, number);
	int state = !bit ? UNKNOWN : em->modes.on & bit ? SET : RESET;

	/* Grapheme clusters are always kept together. */
	if (private && number == 2027)
		state = ALWAYS_SET;
	queries_reply(em, "\033[%s%d;%d$y", private ? "?" : "", number, state);
}

void modes_reset(struct emulator *em, bool hard)
{
	struct point at = { 0, 0 };

	if (hard) {
		grid_free(&em->buffers[0].grid);
		grid_free(&em->buffers[1].grid);
		memset(em->buffers, 0, sizeof em->buffers);
		em->buffer = em->buffers;
		grid_init(&em->buffer->grid, em->rows, em->cols);
		em->modes = (struct modes){ 0 };
	} else {
		at = emulator_cursor(em);
	}
	em->modes.on &= ~(uint32_t)(MODE_INSERT | MODE_ORIGIN | MODE_CURSOR_KEYS);
	em->modes.on |= MODE_WRAP | MODE_CURSOR;
	em->pen = (struct style){ 0 };
	em->charsets = (struct charsets){ 0 };
	em->buffer->saved = (struct saved_cursor){ 0 };
	vt_start(em, at);
}

static void kitty(struct emulator *em, const struct token *t)
{
	struct buffer *buffer = em->buffer;
	int flags = token_param(t, 0, 0) & KITTY_FLAGS, how = token_param(t, 1, 1);

	if (t->code == SEQUENCE('>', 0, 'u')) {
		memmove(buffer->kitty + 1, buffer->kitty, KITTY_DEPTH - 1);
		buffer->kitty[0] = buffer->kitty_now;
	} else if (t->code == SEQUENCE('<', 0, 'u')) {
		for (int i = 0; i < token_count(t, 0) && i <= KITTY_DEPTH; i++) {
			flags = buffer->kitty[0];
			memmove(buffer->kitty, buffer->kitty + 1, KITTY_DEPTH - 1);
			buffer->kitty[KITTY_DEPTH - 1] = 0;
		}
	} else if (how != 1) {
		flags = how == 2 ? buffer->kitty_now | flags : buffer->kitty_now & ~flags;
	}
	em->modes.kitty = buffer->kitty_now = (uint8_t)flags;
}

bool modes_csi(struct emulator *em, const struct token *t)
{
	bool private = t->code >> 16 == '?';
	int first = token_param(t, 0, 0);

	switch (t->code) {
	case 'h':
	case 'l':
	case SEQUENCE('?', 0, 'h'):
	case SEQUENCE('?', 0, 'l'):
		for (size_t i = 0; i < t->count; i++)
			set_mode(em, private, token_param(t, i, 0), (t->code & 0xff) == 'h');
		return true;
	case SEQUENCE(0, '$', 'p'):
	case SEQUENCE('?', '$', 'p'):
		report_mode(em, private, first);
		return true;
	case SEQUENCE('>', 0, 'u'):
	case SEQUENCE('<', 0, 'u'):
	case SEQUENCE('=', 0, 'u'):
		kitty(em, t);
		return true;
	case SEQUENCE('>', 0, 'm'):
	case SEQUENCE('>', 0, 'n'):
		if (token_param(t, 0, 4) == 4)
			em->modes.other_keys = (uint8_t)MIN(token_param(t, 1, 0), 2);
		return true;
	case SEQUENCE(0, ' ', 'q'):
		em->modes.shape = first <= 6 ? (uint8_t)first : 0;
		return true;
	case SEQUENCE(0, '!', 'p'):
		modes_reset(em, false);
		return true;
	case 's':
		modes_save_cursor(em);
		return true;
	case 'u':
		modes_restore_cursor(em);
		return true;
	default:
		return false;
	}
}

void emulator_describe_modes(const struct emulator *em, struct buf *out)
{
	for (size_t i = 0; i < COUNT(names); i++)
		if (names[i].for_input && em->modes.on & names[i].bit)
			buf_printf(out, "\033[%s%dh", names[i].private ? "?" : "", names[i].number);
	if (em->modes.kitty)
		buf_printf(out, "\033[>%uu", em->modes.kitty);
	if (em->modes.other_keys)
		buf_printf(out, "\033[>4;%um", em->modes.other_keys);
}

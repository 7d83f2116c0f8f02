/* libvterm's state layer, and what it does to the grid. */
#include "session/screen/emulator_private.h"

#include <sys/param.h>
#include <vterm.h>

#include "base/mem.h"

/* libvterm 0.1 puts an array of a whole write's length on the stack for each piece of text. */
enum { WRITE_MAX = 512, PARAM_MAX = 9999 };

static int on_glyph(VTermGlyphInfo *info, VTermPos pos, void *arg)
{
	struct emulator *em = arg;
	struct row **rows = em->buffer->grid.at;

	if (pos.row < 0 || pos.row >= em->rows || pos.col < 0 || pos.col + info->width > em->cols)
		return 1;
	if (pos.col == 0 && pos.row > 0 && em->next_col > 0)
		rows[pos.row - 1]->wrapped = true;
	row_put(rows[pos.row], pos.col, em->glyph ? em->glyph : info->chars[0], &em->pen);
	em->last = (struct point){ pos.row, pos.col };
	em->next_col = pos.col + info->width;
	return 1;
}

static bool is_inside(const struct emulator *em, VTermRect r)
{
	return r.start_row >= 0 && r.start_row < r.end_row && r.end_row <= em->rows &&
	       r.start_col >= 0 && r.start_col < r.end_col && r.end_col <= em->cols;
}

static int on_scroll(VTermRect r, int up, int left, void *arg)
{
	struct emulator *em = arg;
	struct grid *g = &em->buffer->grid;

	if (!is_inside(em, r))
		return 1;
	if (left) {
		for (int row = r.start_row; row < r.end_row; row++)
			grid_shift(g, row, r.start_col, left, em->pen.bg);
		return 1;
	}
	if (r.start_row == 0 && em->buffer == em->buffers && !em->deleting) {
		for (int row = 0; row < MIN(up, r.end_row); row++)
			scrollback_push(&em->history, g->at[row]);
		scrollback_trim(&em->history);
	}
	grid_scroll(g, r.start_row, r.end_row, up, em->pen.bg);
	return 1;
}

static int on_erase(VTermRect r, UNUSED int selective, void *arg)
{
	struct emulator *em = arg;

	for (int row = r.start_row; is_inside(em, r) && row < r.end_row; row++)
		grid_erase(&em->buffer->grid, row, r.start_col, r.end_col, em->pen.bg);
	return 1;
}

static size_t put_number(char *out, int number)
{
	size_t size = 0;

	number = MIN(number, PARAM_MAX);
	for (int unit = 1000; unit; unit /= 10)
		if (number >= unit || (unit == 1 && number == 0))
			out[size++] = (char)('0' + number / unit % 10);
	return size;
}

static void write_csi(struct emulator *em, char final, int first, int second)
{
	char text[16] = { ESC, '[' };
	size_t size = 2 + put_number(text + 2, first);

	if (second >= 0) {
		text[size++] = ';';
		size += put_number(text + size, second);
	}
	text[size++] = final;
	vterm_input_write(em->vterm, text, size);
}

static void catch_up(struct emulator *em)
{
	if (em->owed)
		write_csi(em, 'C', em->owed, -1);
	em->owed = 0;
}

void vt_write(struct emulator *em, const char *bytes, size_t size)
{
	if (bytes[0] == '\r')
		em->owed = 0;
	catch_up(em);
	for (size_t at = 0; at < size; at += WRITE_MAX)
		vterm_input_write(em->vterm, bytes + at, MIN(size - at, WRITE_MAX));
}

void vt_csi(struct emulator *em, char final, int first, int second)
{
	catch_up(em);
	write_csi(em, final, first, second);
	em->next_col = -1;
}

void vt_move(struct emulator *em, struct point to)
{
	int row = to.row - (em->modes.on & MODE_ORIGIN ? em->top : 0);

	vt_csi(em, 'H', MAX(row, 0) + 1, to.col + 1);
}

void vt_sync_modes(struct emulator *em, uint32_t which)
{
	static const struct {
		uint32_t bit;
		const char *name;
	} shared[] = { { MODE_ORIGIN, "?6" },
		       { MODE_WRAP, "?7" },
		       { MODE_INSERT, "4" },
		       { MODE_NEWLINE, "20" } };

	for (size_t i = 0; i < COUNT(shared); i++) {
		if (!(which & shared[i].bit))
			continue;
		vt_write(em, "\033[", 2);
		vt_write(em, shared[i].name, strlen(shared[i].name));
		vt_write(em, em->modes.on & shared[i].bit ? "h" : "l", 1);
	}
}

void vt_sync_charsets(struct emulator *em)
{
	static const char *const shifts[] = { "\017", "\016", "\033n", "\033o" };
	const char *shift = shifts[em->charsets.shifted];

	for (int i = 0; i < 4; i++) {
		char set = em->charsets.sets[i];

		vt_write(em, (char[]){ ESC, (char)('(' + i), set ? set : 'B' }, 3);
	}
	vt_write(em, shift, strlen(shift));
}

void vt_start(struct emulator *em, struct point at)
{
	static const VTermStateCallbacks callbacks = {
		.putglyph = on_glyph,
		.scrollrect = on_scroll,
		.erase = on_erase,
	};

	vt_stop(em);
	em->vterm = vterm_new(em->rows, em->cols);
	vterm_set_utf8(em->vterm, 1);
	em->state = vterm_obtain_state(em->vterm);
	/* The reset erases, so the grid is connected after it. */
	vterm_state_reset(em->state, 1);
	vterm_state_set_callbacks(em->state, &callbacks, em);
	em->top = 0;
	em->bottom = em->rows;
	vt_sync_modes(em, ~0U);
	vt_sync_charsets(em);
	vt_move(em, at);
}

void vt_stop(struct emulator *em)
{
	if (em->vterm)
		vterm_free(em->vterm);
	em->vterm = NULL;
	em->owed = 0;
}

struct point emulator_cursor(const struct emulator *em)
{
	VTermPos pos;

	vterm_state_get_cursorpos(em->state, &pos);
	return (struct point){ MAX(MIN(pos.row, em->rows - 1), 0),
			       MAX(MIN(pos.col + em->owed, em->cols - 1), 0) };
}

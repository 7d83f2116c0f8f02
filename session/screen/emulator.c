#include <sys/param.h>

#include "base/mem.h"
#include "session/screen/emulator_private.h"

static int bounded(int value, int most)
{
	return MAX(MIN(value, most), 1);
}

struct emulator *emulator_new(int rows, int cols, size_t scrollback)
{
	struct emulator *em = xcalloc(1, sizeof *em);

	em->rows = bounded(rows, SCREEN_ROWS_MAX);
	em->cols = bounded(cols, SCREEN_COLS_MAX);
	em->history.limit = scrollback;
	for (unsigned i = 0; i < COLOUR_FOREGROUND; i++)
		em->colours[i] = style_palette(i);
	em->colours[COLOUR_FOREGROUND] = em->colours[COLOUR_CURSOR] = style_palette(7);
	modes_reset(em, true);
	return em;
}

void emulator_free(struct emulator *em)
{
	vt_stop(em);
	grid_free(&em->buffers[0].grid);
	grid_free(&em->buffers[1].grid);
	scrollback_clear(&em->history);
	symbols_free(&em->symbols);
	lexer_free(&em->lexer);
	buf_free(&em->replies);
	for (size_t i = 0; i < EFFECT_KINDS; i++)
		free(em->effects[i].text);
	free(em->pushed_title);
	free(em);
}

/* libvterm forgets a pending wrap only when the cursor moves, which at a margin it may not. */
static void forward(struct emulator *em, const char *bytes, size_t size)
{
	if (em->next_col == em->cols && bytes[0] != '\t' && (bytes[0] != '\r' || em->last.col == 0))
		vt_csi(em, 'G', em->cols, -1);
	vt_write(em, bytes, size);
	em->next_col = -1;
}

static void shift(struct emulator *em, int set)
{
	em->charsets.shifted = set;
	vt_sync_charsets(em);
}

static void control(struct emulator *em, uint32_t c)
{
	if (c >= '\b' && c <= '\r')
		forward(em, (char[]){ (char)c }, 1);
	else if (c == '\a')
		osc_effect(em, EFFECT_BELL, "", 0);
	else if (c == 016 || c == 017)
		shift(em, c == 016);
}

static void alignment_pattern(struct emulator *em)
{
	vt_csi(em, 'r', -1, -1);
	em->top = 0;
	em->bottom = em->rows;
	for (int row = 0; row < em->rows; row++)
		for (int col = 0; col < em->cols; col++)
			row_put(em->buffer->grid.at[row], col, 'E', &(struct style){ 0 });
}

static void escape(struct emulator *em, uint32_t code)
{
	uint32_t middle = code >> 8;
	char final = (char)(code & 0xff);

	if (middle >= '(' && middle <= '+') {
		em->charsets.sets[middle - '('] = final == '0' || final == 'A' ? final : 'B';
		vt_sync_charsets(em);
	} else if (code == 'D' || code == 'E' || code == 'H' || code == 'M') {
		forward(em, (char[]){ ESC, final }, 2);
	} else if (code == 'n' || code == 'o') {
		shift(em, code == 'n' ? 2 : 3);
	} else if (code == '7') {
		modes_save_cursor(em);
	} else if (code == '8') {
		modes_restore_cursor(em);
	} else if (code == 'c') {
		modes_reset(em, true);
	} else if (code == SEQUENCE(0, '#', '8')) {
		alignment_pattern(em);
	}
}

/* libvterm lets the cursor cross the margins; a VT100 stops it there. */
static void move_vertically(struct emulator *em, char final, int count)
{
	int row = emulator_cursor(em).row;
	bool up = final == 'A' || final == 'F';

	if (up && row >= em->top)
		count = MIN(count, row - em->top);
	if (!up && row < em->bottom)
		count = MIN(count, em->bottom - 1 - row);
	if (count)
		vt_csi(em, final, count, -1);
	else
		vt_csi(em, 'G', final >= 'E' ? 1 : emulator_cursor(em).col + 1, -1);
}

static void set_region(struct emulator *em, int first, int last)
{
	last = last ? MIN(last, em->rows) : em->rows;
	if (first >= last)
		return;
	em->top = first - 1;
	em->bottom = last;
	vt_csi(em, 'r', first, last);
	vt_csi(em, 'H', -1, -1);
}

/* An erase leaves the cursor where it is, but ends a pending wrap. */
static void edit(struct emulator *em, char final, int param)
{
	if (em->next_col == em->cols)
		vt_csi(em, 'G', em->cols, -1);
	em->deleting = final == 'M';
	vt_csi(em, final, param, -1);
	em->deleting = false;
}

static bool is_edit(const struct token *t)
{
	/* With more parameters, CSI T is about the mouse. No cell is protected from erasing. */
	if (t->code == 'T')
		return t->count == 1;
	return t->code == SEQUENCE('?', 0, 'J') || t->code == SEQUENCE('?', 0, 'K') ||
	       (t->code < 0x80 && strchr("@JKLMPSX", (int)t->code));
}

static void csi(struct emulator *em, const struct token *t)
{
	int first = token_param(t, 0, -1);
	char final = (char)(t->code & 0xff);
	bool plain = t->code < 0x80;

	if (t->code == 'm')
		style_apply(&em->pen, t);
	else if (t->code == 'H' || t->code == 'f')
		vt_csi(em, 'H', token_count(t, 0), token_count(t, 1));
	else if (t->code == 'J' && first == 3)
		scrollback_clear(&em->history);
	else if (is_edit(t))
		edit(em, final, first);
	else if (plain && strchr("ABEF", final))
		move_vertically(em, final, token_count(t, 0));
	else if (plain && strchr("CDGIZ`adeg", final))
		vt_csi(em, final, final == 'g' ? first : token_count(t, 0), -1);
	else if (t->code == 'b')
		glyphs_again(em, token_count(t, 0));
	else if (t->code == 'r')
		set_region(em, token_count(t, 0), token_param(t, 1, 0));
	else if (!modes_csi(em, t))
		queries_csi(em, t);
}

void emulator_feed(struct emulator *em, const void *bytes, size_t size)
{
	struct reader in = { .at = bytes, .left = size };

	for (const struct token *t; (t = lexer_next(&em->lexer, &in));) {
		switch (t->kind) {
		case TOKEN_ASCII:
			glyphs_ascii(em, t->text, t->size);
			break;
		case TOKEN_CHAR:
			glyphs_char(em, t->code);
			break;
		case TOKEN_CONTROL:
			control(em, t->code);
			break;
		case TOKEN_ESCAPE:
			escape(em, t->code);
			break;
		case TOKEN_CSI:
			csi(em, t);
			break;
		case TOKEN_OSC:
			osc_run(em, t);
			break;
		case TOKEN_DCS:
			queries_dcs(em, t);
			break;
		case TOKEN_NONE:
			break;
		}
	}
}

/* Only writing the last glyph of a full line again can tell libvterm that a wrap is pending. */
static void rewrite_last_glyph(struct emulator *em, int row)
{
	const struct cell *cells = em->buffer->grid.at[row]->cells;
	int col = em->cols - (cells[em->cols - 1].glyph & CELL_TAIL ? 2 : 1);
	struct style pen = em->pen;

	em->pen = cells[col].style;
	vt_move(em, (struct point){ row, col });
	glyphs_put(em, cells[col].glyph ? cells[col].glyph & ~(uint32_t)CELL_WIDE : ' ',
		   em->cols - col);
	em->pen = pen;
}

void emulator_resize(struct emulator *em, int rows, int cols)
{
	struct point at = emulator_cursor(em);
	bool alternate = em->buffer != em->buffers;

	rows = bounded(rows, SCREEN_ROWS_MAX);
	cols = bounded(cols, SCREEN_COLS_MAX);
	if (rows == em->rows && cols == em->cols)
		return;
	if (alternate) {
		reflow(&em->buffers[0].grid, &em->history, rows, cols, &em->main_at);
		em->buffers[0].saved.at = em->main_at;
		grid_crop(&em->buffer->grid, rows, cols);
	} else {
		if (em->next_col == em->cols)
			at.col = em->cols;
		reflow(&em->buffer->grid, &em->history, rows, cols, &at);
	}
	em->rows = rows;
	em->cols = cols;
	em->epoch++;
	vt_start(em, at);
	if (!alternate && at.col == cols)
		rewrite_last_glyph(em, at.row);
}

const struct row *emulator_row(const struct emulator *em, int64_t number, struct row *scratch)
{
	int64_t end = scrollback_end(&em->history);

	if (number < em->history.first || number >= end + em->rows)
		return NULL;
	if (number >= end)
		return em->buffer->grid.at[number - end];
	scrollback_get(&em->history, number, scratch, em->cols);
	return scratch;
}

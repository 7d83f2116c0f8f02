/* What the emulator's files share. */
#pragma once

#include "session/screen/emulator.h"

/* vt.c: the only way to libvterm. */
void vt_start(struct emulator *em, struct point at); /* Anew, with em's size and modes. */
void vt_stop(struct emulator *em);
void vt_write(struct emulator *em, const char *bytes, size_t size);
void vt_csi(struct emulator *em, char final, int first, int second); /* -1: left out. */
void vt_move(struct emulator *em, struct point to);                  /* In screen coordinates. */
void vt_sync_modes(struct emulator *em, uint32_t which);
void vt_sync_charsets(struct emulator *em);

/* glyphs.c */
void glyphs_ascii(struct emulator *em, const char *text, size_t size);
void glyphs_char(struct emulator *em, uint32_t c);
void glyphs_put(struct emulator *em, uint32_t glyph, int width);
void glyphs_again(struct emulator *em, int count);

/* emulator_modes.c. modes_csi returns false for a sequence that is not about modes. */
bool modes_csi(struct emulator *em, const struct token *t);
void modes_save_cursor(struct emulator *em);
void modes_restore_cursor(struct emulator *em);
void modes_reset(struct emulator *em, bool hard);

/* queries.c */
PRINTF(2, 3) void queries_reply(struct emulator *em, const char *fmt, ...);
void queries_csi(struct emulator *em, const struct token *t);
void queries_dcs(struct emulator *em, const struct token *t);
void queries_colour(struct emulator *em, int command, const char *rest, const struct token *t);

/* osc.c */
void osc_run(struct emulator *em, const struct token *t);
void osc_effect(struct emulator *em, enum effect_kind kind, const char *text, size_t most);
void osc_stack_title(struct emulator *em, bool push);

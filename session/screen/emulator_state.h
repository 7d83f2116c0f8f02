/* What the emulator's files share. */
#pragma once

#include "session/screen/emulator.h"

/* machine.c: the only way to libvterm. */
void machine_start(struct emulator *em, struct place at); /* Anew, with em's size and modes. */
void machine_stop(struct emulator *em);
void machine_write(struct emulator *em, const char *bytes, size_t size);
void machine_csi(struct emulator *em, char final, int first, int second); /* -1: left out. */
void machine_move(struct emulator *em, struct place to); /* In screen coordinates. */
void machine_sync_modes(struct emulator *em, uint32_t which);
void machine_sync_charsets(struct emulator *em);

/* write.c */
void write_ascii(struct emulator *em, const char *text, size_t size);
void write_char(struct emulator *em, uint32_t c);
void write_glyph(struct emulator *em, uint32_t glyph, int width);
void write_again(struct emulator *em, int count);

/* modes.c. modes_csi returns false for a sequence that is not about modes. */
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
void osc_signal(struct emulator *em, enum signal_kind kind, const char *text, size_t most);
void osc_stack_title(struct emulator *em, bool push);

/* Strings: UTF-8, safe display, and text as people type and save it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/buf.h"

/* Plus a byte, the character that stands for it where it is not UTF-8: see js.h. */
enum { TEXT_RAW_BYTE = 0x10fe00 };

bool text_starts(const char *text, const char *prefix);
bool text_ends(const char *text, const char *suffix);

/* Copies as much as fits, with a NUL. Returns false if some did not. */
bool text_copy(char *to, size_t room, const char *from);

/* Cuts trailing space in place and returns the first byte that is not space. */
char *text_trim(char *text);

/* Decodes one character. Returns its length in bytes, or 0 if it is invalid or cut short. */
size_t text_decode(const char *bytes, size_t size, uint32_t *c);
void text_encode(struct buf *out, uint32_t c);

/* False for controls, and for characters that reorder or hide text (bidi marks, zero width). */
bool text_printable(uint32_t c);

/* Appends bytes as one line that is safe on a terminal: the rest becomes \n, \x1b or \u202e. */
void text_escape(struct buf *out, const char *bytes, size_t size);
char *text_escaped(const char *text);

/* Appends word so that a POSIX shell reads it back as one word. */
void text_quote(struct buf *out, const char *word);

/* Drops a BOM from a file's contents, and turns CRLF and CR into \n. */
void text_normalise(struct buf *contents);

/* Refuses a file that has a NUL, as one in UTF-16 has. text_accept also normalises it. */
int text_check_encoding(const char *name, const void *bytes, size_t size, struct err *e);
int text_accept(const char *name, struct buf *contents, struct err *e);

/* Finds the likeliest meaning of a mistyped word: set typed, offer each choice, read best. */
struct text_guess {
	const char *typed;
	const char *best; /* NULL while nothing is close. */
	size_t distance;
};
void text_guess_offer(struct text_guess *g, const char *choice);

/*
 * Cuts a terminal's byte stream into characters and sequences, as in ECMA-48 with UTF-8. Sequences
 * that are malformed or too long are swallowed whole, and bad UTF-8 becomes U+FFFD.
 */
#pragma once

#include "base/buf.h"
#include "base/reader.h"

enum { TOKEN_PARAMS = 64, TOKEN_PARAM_MAX = 0x1fffff, TOKEN_STRING_MAX = 1 << 20 };
enum { ESC = 0x1b, REPLACEMENT = 0xfffd };

/* A sequence's leading, intermediate and final bytes as one number. Absent ones are 0. */
#define SEQUENCE(leader, middle, final) ((leader) << 16 | (middle) << 8 | (final))

enum token_kind {
	TOKEN_NONE,    /* Something was swallowed. */
	TOKEN_ASCII,   /* text: a run of printable ASCII. */
	TOKEN_CHAR,    /* code: a character from U+00A0 on. */
	TOKEN_CONTROL, /* code: below 0x20. */
	TOKEN_ESCAPE,  /* code: a SEQUENCE. */
	TOKEN_CSI,     /* code: a SEQUENCE; and params. */
	TOKEN_OSC,     /* text, which ends in a NUL and holds no C0 control; code: BEL or ESC. */
	TOKEN_DCS,     /* Likewise. */
};

struct token {
	enum token_kind kind;
	uint32_t code;
	const char *text;
	size_t size;
	size_t count;    /* At least 1. */
	uint64_t colons; /* Bit i: parameter i follows a colon. */
	int params[TOKEN_PARAMS];
};

/* Zero is ready for use. */
struct lexer {
	bool one_line; /* Set it to have a newline break off a string. */
	unsigned char state, opener, owed;
	bool spoilt;
	uint32_t least;
	struct buf string;
	struct token token, aside;
};

/* The next token, valid until the next call; NULL once `in` is used up. */
const struct token *lexer_next(struct lexer *l, struct reader *in);

void lexer_free(struct lexer *l);

/* A parameter, or the fallback if it was left out. token_count takes 0 to mean 1 as well. */
int token_param(const struct token *t, size_t index, int fallback);
int token_count(const struct token *t, size_t index);
bool token_follows_colon(const struct token *t, size_t index);

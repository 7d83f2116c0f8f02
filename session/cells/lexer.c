#include "session/cells/lexer.h"

enum { GROUND, IN_CHARACTER, IN_ESCAPE, IN_CSI, IN_STRING, STRING_ESCAPE };
enum { CANCEL = 0x18, SUBSTITUTE = 0x1a, DELETE = 0x7f, MISSING = -1 };

/* What one byte did. AGAIN marks a byte that ended something else, and has yet to be read. */
enum { NOTHING = 0, READY = 1, AGAIN = 2 };

static int yield(struct lexer *l, enum token_kind kind, uint32_t code)
{
	l->token.kind = kind;
	l->token.code = code;
	l->state = GROUND;
	return READY;
}

static int begin(struct lexer *l, unsigned char state)
{
	l->state = state;
	l->spoilt = false;
	l->token.code = 0;
	l->token.count = 1;
	l->token.colons = 0;
	l->token.params[0] = MISSING;
	return NOTHING;
}

static int ground(struct lexer *l, uint8_t c)
{
	if (c == ESC)
		return begin(l, IN_ESCAPE);
	if (c < ' ')
		return yield(l, TOKEN_CONTROL, c);
	if (c == DELETE)
		return NOTHING;
	if (c < 0xc2 || c > 0xf4)
		return yield(l, TOKEN_CHAR, REPLACEMENT);
	l->owed = c < 0xe0 ? 1 : c < 0xf0 ? 2 : 3;
	l->least = c < 0xe0 ? 0x80 : c < 0xf0 ? 0x800 : 0x10000;
	l->token.code = c & 0x3fU >> l->owed;
	l->state = IN_CHARACTER;
	return NOTHING;
}

static int character(struct lexer *l, uint8_t c)
{
	if ((c & 0xc0) != 0x80)
		return yield(l, TOKEN_CHAR, REPLACEMENT) | AGAIN;

	uint32_t code = l->token.code = l->token.code << 6 | (c & 0x3f);

	if (--l->owed)
		return NOTHING;
	if (code < l->least || code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
		code = REPLACEMENT;
	yield(l, TOKEN_CHAR, code);
	return code < 0xa0 ? NOTHING : READY;
}

static int middle(struct lexer *l, uint8_t c)
{
	l->spoilt |= (l->token.code & 0xff00) != 0;
	l->token.code |= (uint32_t)c << 8;
	return NOTHING;
}

static int final(struct lexer *l, enum token_kind kind, uint8_t c)
{
	yield(l, kind, l->token.code | c);
	return l->spoilt ? NOTHING : READY;
}

static int escape(struct lexer *l, uint8_t c)
{
	if (c < '0')
		return middle(l, c);
	if (l->token.code)
		return final(l, TOKEN_ESCAPE, c);
	if (c == '[')
		return begin(l, IN_CSI);
	if (c != ']' && c != 'P' && c != 'X' && c != '^' && c != '_')
		return final(l, TOKEN_ESCAPE, c);
	l->opener = c;
	buf_resize(&l->string, 0);
	return begin(l, IN_STRING);
}

static int csi(struct lexer *l, uint8_t c)
{
	struct token *t = &l->token;
	int *last = &t->params[t->count - 1];

	if (c < '0')
		return middle(l, c);
	if (c >= '@')
		return final(l, TOKEN_CSI, c);
	if (t->code & 0xff00) {
		l->spoilt = true;
	} else if (c <= '9') {
		*last = (*last == MISSING ? 0 : *last * 10) + (c - '0');
		if (*last > TOKEN_PARAM_MAX)
			*last = TOKEN_PARAM_MAX;
	} else if (c <= ';' && t->count < TOKEN_PARAMS) {
		t->colons |= (uint64_t)(c == ':') << t->count;
		t->params[t->count++] = MISSING;
	} else {
		l->spoilt |= c <= ';' || t->code || t->count > 1 || *last != MISSING;
		t->code = (uint32_t)c << 16;
	}
	return NOTHING;
}

static int end_string(struct lexer *l, uint8_t ending)
{
	yield(l, l->opener == ']' ? TOKEN_OSC : TOKEN_DCS, ending);
	l->token.text = buf_text(&l->string);
	l->token.size = l->string.len;
	return !l->spoilt && (l->opener == ']' || l->opener == 'P') ? READY : NOTHING;
}

static int string(struct lexer *l, uint8_t c)
{
	if (c == '\a')
		return end_string(l, c);
	if (c == CANCEL || c == SUBSTITUTE || (c == '\n' && l->one_line))
		return begin(l, GROUND) | AGAIN;
	if (c == ESC)
		l->state = STRING_ESCAPE;
	else if (l->string.len == TOKEN_STRING_MAX)
		l->spoilt = true;
	else if (c >= ' ' && c != DELETE)
		buf_putc(&l->string, (char)c);
	return NOTHING;
}

static int step(struct lexer *l, uint8_t c)
{
	switch (l->state) {
	case GROUND:
		return ground(l, c);
	case IN_CHARACTER:
		return character(l, c);
	case IN_STRING:
		return string(l, c);
	case STRING_ESCAPE:
		return c == '\\' ? end_string(l, ESC) : begin(l, IN_ESCAPE) | AGAIN;
	default:
		break;
	}
	if (c == ESC || c == CANCEL || c == SUBSTITUTE || c > DELETE)
		return begin(l, GROUND) | AGAIN;
	if (c == DELETE)
		return NOTHING;
	return l->state == IN_CSI ? csi(l, c) : escape(l, c);
}

/* A control in the midst of a sequence acts at once, and the sequence goes on. */
static bool interrupts(const struct lexer *l, uint8_t c)
{
	return c < ' ' && (l->state == IN_CSI || l->state == IN_ESCAPE) && c != ESC &&
	       c != CANCEL && c != SUBSTITUTE;
}

static size_t printable_run(const uint8_t *bytes, size_t size)
{
	size_t n = 0;

	while (n < size && bytes[n] >= ' ' && bytes[n] < DELETE)
		n++;
	return n;
}

const struct token *lexer_next(struct lexer *l, struct reader *in)
{
	size_t used = l->state == GROUND ? printable_run(in->at, in->left) : 0;
	int did = NOTHING;

	if (used) {
		l->token.kind = TOKEN_ASCII;
		l->token.text = (const char *)reader_take(in, used);
		l->token.size = used;
		return &l->token;
	}
	while (used < in->left && !(did & READY)) {
		uint8_t c = in->at[used];

		if (interrupts(l, c)) {
			reader_take(in, used + 1);
			l->aside.kind = TOKEN_CONTROL;
			l->aside.code = c;
			return &l->aside;
		}
		did = step(l, c);
		used += !(did & AGAIN);
		if (l->state == GROUND && !(did & READY)) {
			l->token.kind = TOKEN_NONE;
			did = READY;
		}
	}
	if (used)
		reader_take(in, used);
	return did & READY ? &l->token : NULL;
}

void lexer_free(struct lexer *l)
{
	buf_free(&l->string);
}

int token_param(const struct token *t, size_t index, int fallback)
{
	return index < t->count && t->params[index] != MISSING ? t->params[index] : fallback;
}

int token_count(const struct token *t, size_t index)
{
	int count = token_param(t, index, 1);

	return count ? count : 1;
}

bool token_follows_colon(const struct token *t, size_t index)
{
	return index < t->count && t->colons >> index & 1;
}

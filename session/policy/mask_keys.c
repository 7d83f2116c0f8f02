/* Private keys, by their content: PEM and OpenPGP armour, PuTTY, age, and DER. */
#include <ctype.h>
#include <string.h>

#include "base/reader.h"
#include "base/text.h"
#include "session/policy/mask_scan.h"

enum {
	BODY_MIN = 40,
	BODY_MAX = 16 << 10,
	LABEL_MAX = 32,
	HEADER_MAX = 256,
	HEADERS_MAX = 8,
	AGE_SIZE = 58
};

#define PUTTY "PuTTY-User-Key-File-"
#define AGE "AGE-SECRET-KEY-1"
#define BEGIN "-----BEGIN"
#define NO_BREAK "\xc2\xa0" /* What a web page or a chat makes of a space. */
#define END "-----END"

static const char *find(const char *bytes, size_t size, const char *part)
{
	return memmem(bytes, size, part, strlen(part));
}

static bool begins(const char *bytes, size_t size, const char *start)
{
	return size >= strlen(start) && memcmp(bytes, start, strlen(start)) == 0;
}

static bool is_base64(char c)
{
	return isalnum((unsigned char)c) || c == '+' || c == '/' || c == '=';
}

/* The length of the base64 at text. JSON may write its signs as \/ and \u003d. */
static size_t run_at(const char *text, size_t size)
{
	size_t n = 0;

	while (n < size && (is_base64(text[n]) || (text[n] == '\\' && n + 1 < size &&
						   (text[n + 1] == '/' || text[n + 1] == 'u'))))
		n++;
	return n;
}

/* Program text joins the lines with a plus, and may put a letter before each quote. */
static bool is_glue(const char *run, size_t size)
{
	return size == 1 && (*run == '+' || (*run == 'b' && (run[1] == '"' || run[1] == '\'')));
}

bool scan_key_line(const char *text, size_t end, size_t *from, size_t *to)
{
	for (size_t at = *to; at < end; at++) {
		size_t size = run_at(text + at, end - at);

		if (size && !is_glue(text + at, size)) {
			*from = at;
			*to = at + size;
			return true;
		}
		at += text[at] == '\\' && at + 1 < end && strchr("nrt", text[at + 1]);
	}
	return false;
}

static bool is_mixed(const char *text, size_t size)
{
	unsigned classes = 0;

	for (size_t i = 0; i < size; i++) {
		unsigned char c = (unsigned char)text[i];

		classes |= isdigit(c) ? 1U : islower(c) ? 2U : isupper(c) ? 4U : 0U;
	}
	return classes == 7;
}

/* Whether two lines of a body are parted only as a file, a string or a comment would part them. */
static bool is_gap(const char *text, size_t from, size_t to)
{
	while (from < to && text[from] && strchr(NO_BREAK " \t\r\n\"'`+,#>\\nrtb", text[from]))
		from++;
	return from >= to;
}

/* Lines such as "Proc-Type: 4,ENCRYPTED" may stand before the body. */
static size_t skip_headers(const char *text, size_t at, size_t end)
{
	for (size_t from, to = at, count = 0;
	     scan_key_line(text, end, &from, &to) && is_gap(text, at, from);) {
		to += strspn(text + to, "-TypeInfo");
		if (to >= end || text[to] != ':' || ++count > HEADERS_MAX)
			break;
		while (to < end && to - from < HEADER_MAX && !strchr("\r\n\\", text[to]))
			to++;
		at = to;
	}
	return at;
}

/* A program that only names the header has no base64 after it. A half-written file has no end. */
static bool add_body(struct mask_scan *s, size_t at, size_t limit)
{
	const char *text = s->text;
	size_t end = limit - at > MASK_SNIFF_MAX ? at + MASK_SNIFF_MAX : limit;
	size_t first = 0, last = skip_headers(text, at, end), last_long = 0, total = 0;

	for (size_t from, to = last;
	     scan_key_line(text, end, &from, &to) && is_gap(text, last, from); last = to) {
		first = first ? first : from;
		total += to - from;
		if (to - from >= BODY_MIN && is_mixed(text + from, to - from))
			last_long = to;
	}
	if (total < BODY_MIN || !is_mixed(text + first, last - first))
		return false;

	const char *close = find(text + last, end - last > BODY_MAX ? BODY_MAX : end - last, END);
	size_t stop = close ? (size_t)(close - text) : end;

	if (!is_gap(text, last, stop)) {
		if (!last_long)
			return false;
		last = close ? stop : last_long;
	}
	scan_add(s, first, last, MASK_KEY, MASK_CERTAIN);
	return true;
}

/* Whether KEY ends a label, or stands before BLOCK or age's number. Y is its rarest letter. */
static bool names_key(const char *bytes, size_t size)
{
	const char *end = bytes + size - strlen("Y-1");

	for (const char *at = bytes + 2; (at = memchr(at, 'Y', (size_t)(end - at))); at++)
		if (at[-1] == 'E' && at[-2] == 'K' &&
		    (at[1] == '-' || at[1] == *NO_BREAK || (at[1] == ' ' && at[2] == 'B')))
			return true;
	return false;
}

static bool scan_armour(struct mask_scan *s, size_t from, size_t to)
{
	bool found = false;

	for (const char *at; !s->overflowed && (at = find(s->text + from, to - from, BEGIN));) {
		from = (size_t)(at - s->text) + strlen(BEGIN);

		size_t label =
			strspn(s->text + from, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 " NO_BREAK);
		size_t body = from + label + strlen("-----");

		if (label <= LABEL_MAX && body <= to && find(s->text + from, label, "PRIVATE") &&
		    text_starts(s->text + from + label, "-----") &&
		    names_key(s->text + from, body - from))
			found |= add_body(s, body, to);
	}
	return found;
}

static bool scan_age(struct mask_scan *s, size_t from, size_t to)
{
	bool found = false;

	for (const char *at; (at = find(s->text + from, to - from, AGE));) {
		from = (size_t)(at - s->text) + strlen(AGE);

		size_t size = run_at(s->text + from, to - from);

		if (size >= AGE_SIZE) {
			scan_add(s, from, from + size, MASK_KEY, MASK_CERTAIN);
			found = true;
		}
		from += size;
	}
	return found;
}

static bool scan_putty(struct mask_scan *s)
{
	const char *count =
		text_starts(s->text, PUTTY) ? strstr(s->text, "\nPrivate-Lines:") : NULL;
	const char *body = count ? strchr(count + 1, '\n') : NULL;
	const char *end = body ? strstr(body, "Private-MAC:") : NULL;

	if (body)
		scan_add(s, (size_t)(body - s->text), end ? (size_t)(end - s->text) : s->size,
			 MASK_KEY, MASK_CERTAIN);
	return body != NULL;
}

bool scan_keys(struct mask_scan *s, size_t from, size_t to)
{
	bool armour = scan_armour(s, from, to), age = scan_age(s, from, to);

	return (from == 0 && scan_putty(s)) || armour || age;
}

/* One SEQUENCE that is the whole file and starts with a version: PKCS #1, #8, #12 and SEC 1. */
static int der_header(const char *bytes, size_t size)
{
	struct reader r = { .at = (const uint8_t *)bytes, .left = size };
	uint8_t tag = reader_u8(&r), form = reader_u8(&r);
	uint64_t length = form == 0x81 || form == 0x82 ? reader_number(&r, form & 3) : form;

	if (tag != 0x30 || length != r.left || length < BODY_MIN || reader_u16(&r) != 0x0201)
		return -1;
	return reader_u8(&r) <= 3 ? (int)(size - r.left) : -1;
}

int scan_binary_key(const char *bytes, size_t size)
{
	/* Vim's swap file has the lines of a key in reverse order. */
	if (begins(bytes, size, "b0VIM") && find(bytes, size, "PRIVATE KEY-----"))
		return 0;
	return der_header(bytes, size);
}

bool mask_may_have_key(const char *bytes, size_t size)
{
	if (size < BODY_MIN)
		return false;
	if (der_header(bytes, size) >= 0 || begins(bytes, size, PUTTY) ||
	    begins(bytes, size, "\xff\xfe") || begins(bytes, size, "\xfe\xff"))
		return true;
	return names_key(bytes, size);
}

#include "session/gate/echo.h"

#include <sodium.h>
#include <string.h>

#include "base/base64.h"
#include "base/js.h"
#include "base/mem.h"
#include "base/percent.h"
#include "session/gate/head.h"
#include "session/sockets/bufsock.h"

/* Anything shorter would turn up in innocent text. */
enum { VALUE_LEAST = 4, ENCODED_LEAST = 10, TELLING_PREFIX = 4, HINTS = 4096, STRIDE_MAX = 12 };

void echo_wipe(struct buf *b)
{
	if (b->data)
		sodium_memzero(b->data, b->room);
	buf_free(b);
}

static bool is_wordlike(const char *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		if ((unsigned char)bytes[i] <= ' ' || bytes[i] == '"' || bytes[i] == '<')
			return false;
	return true;
}

static void add(struct echoes *e, const char *real, size_t size, const char *shown,
		size_t shown_size, bool guarded)
{
	for (size_t i = 0; i < e->count; i++)
		if (e->items[i].size == size && memcmp(e->items[i].real, real, size) == 0)
			return;
	char *copy = guarded ? sodium_malloc(size) : malloc(size);
	if (!copy)
		abort();
	memcpy(copy, real, size);
	e->items = xgrow(e->items, &e->room, e->count, sizeof *e->items);
	e->items[e->count++] = (struct echo){ copy,       size,    xstrndup(shown, shown_size),
					      shown_size, guarded, is_wordlike(real, size) };
}

void echoes_add(struct echoes *e, const char *real, size_t size, const char *shown,
		size_t shown_size)
{
	if (size >= VALUE_LEAST)
		add(e, real, size, shown, shown_size, false);
}

void echo_spell_json(struct buf *out, const char *bytes, size_t size)
{
	AUTO_JSON json_t *string = js_textn(bytes, size);
	char *quoted = json_dumps(string, JSON_ENCODE_ANY);

	if (!quoted)
		abort();
	buf_add(out, quoted + 1, strlen(quoted) - 2);
	head_replace(&quoted, NULL);
}

/* The characters that the bytes alone decide, when `offset` other bytes stand before them. */
static void spell_base64(struct buf *out, const char *bytes, size_t size, size_t offset)
{
	AUTO_WIPED struct buf padded = { 0 }, encoded = { 0 };
	size_t from = (offset * 8 + 5) / 6, to = (offset + size) * 8 / 6;

	buf_add(&padded, "\0\0", offset);
	buf_add(&padded, bytes, size);
	base64_encode(&encoded, padded.data, padded.len);
	buf_add(out, encoded.data + from, to - from);
}

enum spelling {
	AS_URL,
	AS_JSON,
	AS_JSON_SLASHED,
	AS_HEX,
	AS_BASE64,
	AS_BASE64_PLUS_0,
	AS_BASE64_PLUS_1,
	AS_BASE64_PLUS_2,
	SPELLINGS,
};

static void spell(struct buf *out, const char *bytes, size_t size, enum spelling how)
{
	if (how == AS_URL) {
		percent_encode(out, bytes, size, "");
	} else if (how == AS_JSON) {
		echo_spell_json(out, bytes, size);
	} else if (how == AS_JSON_SLASHED) {
		for (size_t i = 0; i < size; i++)
			buf_add(out, bytes[i] == '/' ? "\\/" : bytes + i, bytes[i] == '/' ? 2 : 1);
	} else if (how == AS_HEX) {
		sodium_bin2hex(buf_reserve(out, 2 * size + 1), 2 * size + 1, (const uint8_t *)bytes,
			       size);
		buf_resize(out, 2 * size);
	} else if (how == AS_BASE64) {
		base64_encode(out, bytes, size);
	} else {
		spell_base64(out, bytes, size, how - AS_BASE64_PLUS_0);
	}
}

void echoes_learn(struct echoes *e, const char *value, size_t size, const char *placeholder)
{
	if (size < VALUE_LEAST)
		return;
	add(e, value, size, placeholder, strlen(placeholder), true);
	for (enum spelling how = 0; how < SPELLINGS; how++) {
		AUTO_WIPED struct buf real = { 0 }, shown = { 0 };

		spell(&real, value, size, how);
		spell(&shown, placeholder, strlen(placeholder), how);
		if (real.len >= (how < AS_HEX ? VALUE_LEAST : ENCODED_LEAST))
			add(e, real.data, real.len, buf_text(&shown), shown.len, true);
	}
}

void echoes_free(struct echoes *e)
{
	for (size_t i = 0; i < e->count; i++) {
		sodium_memzero(e->items[i].real, e->items[i].size);
		(e->items[i].guarded ? sodium_free : free)(e->items[i].real);
		free(e->items[i].shown);
	}
	free(e->items);
	*e = (struct echoes){ 0 };
}

void echo_set_add(struct echo_set *set, const struct echoes *e)
{
	for (size_t i = 0; i < e->count; i++) {
		set->items = xgrow(set->items, &set->room, set->count, sizeof(const struct echo *));
		set->items[set->count++] = &e->items[i];
	}
}

bool echo_set_resizes(const struct echo_set *set)
{
	for (size_t i = 0; i < set->count; i++)
		if (set->items[i]->size != set->items[i]->shown_size)
			return true;
	return false;
}

void echo_set_free(struct echo_set *set)
{
	free(set->items);
	*set = (struct echo_set){ 0 };
}

static size_t hint(const char *two)
{
	return ((size_t)(uint8_t)two[0] << 4 ^ (uint8_t)two[1]) % HINTS;
}

/*
 * Whether bytes are kept back shows in the client's timing. If that depended on every byte, an
 * agent that can make the server repeat its guesses could learn a secret one byte at a time. So
 * only the first few count, which in most keys are a public prefix.
 */
static bool may_begin(const struct echo *e, const char *at, size_t left)
{
	return left < e->size &&
	       memcmp(at, e->real, left < TELLING_PREFIX ? left : TELLING_PREFIX) == 0 &&
	       (!e->wordlike || is_wordlike(at, left));
}

/* The longest echo at this place, or NULL. *unsure says that more bytes could change that. */
static const struct echo *match(const struct echo_set *set, const char *at, size_t left,
				bool *unsure)
{
	const struct echo *best = NULL;

	for (size_t i = 0; i < set->count; i++) {
		const struct echo *e = set->items[i];

		if (e->real[0] != at[0])
			continue;
		*unsure |= may_begin(e, at, left);
		if (e->size <= left && (!best || e->size > best->size) &&
		    sodium_memcmp(at, e->real, e->size) == 0)
			best = e;
	}
	return best;
}

static void put_shown(struct evbuffer *out, const struct echo *e, unsigned flags)
{
	size_t size = flags & ECHO_SAME_SIZE ? e->size : e->shown_size;

	evbuffer_add(out, e->shown, size < e->shown_size ? size : e->shown_size);
	for (size_t i = e->shown_size; i < size; i++)
		evbuffer_add(out, "x", 1);
}

/*
 * Every echo's first `stride` pairs of bytes are hinted. So if the pair at some place is not, no
 * whole echo starts there or in the stride - 1 places before it, and most bytes are never looked
 * at.
 */
struct sieve {
	bool hints[HINTS];
	size_t stride, longest;
};

static void sieve_init(struct sieve *s, const struct echo_set *set)
{
	*s = (struct sieve){ .stride = STRIDE_MAX };
	for (size_t i = 0; i < set->count; i++) {
		size_t size = set->items[i]->size;

		s->stride = size - 1 < s->stride ? size - 1 : s->stride;
		s->longest = size > s->longest ? size : s->longest;
	}
	for (size_t i = 0; i < set->count; i++)
		for (size_t at = 0; at < s->stride; at++)
			s->hints[hint(set->items[i]->real + at)] = true;
}

/* The next place from `at` on where an echo, or the start of one that is cut off, may be. */
static size_t sieve_next(const struct sieve *s, const char *bytes, size_t at, size_t size)
{
	while (at + s->longest + s->stride < size && !s->hints[hint(bytes + at + s->stride - 1)])
		at += s->stride;
	while (at + 1 < size && !s->hints[hint(bytes + at)])
		at++;
	return at;
}

void echo_swap(const struct echo_set *set, struct evbuffer *in, struct evbuffer *out,
	       unsigned flags)
{
	size_t size = evbuffer_get_length(in), copied = 0, at = 0;
	const char *bytes = (const char *)evbuffer_pullup(in, -1);
	struct sieve sieve;

	if (size == 0)
		return;
	sieve_init(&sieve, set);
	while (at < size) {
		at = sieve_next(&sieve, bytes, at, size);
		bool unsure = false;
		const struct echo *found = match(set, bytes + at, size - at, &unsure);

		if (unsure && !(flags & ECHO_LAST))
			break;
		if (found) {
			evbuffer_add(out, bytes + copied, at - copied);
			put_shown(out, found, flags);
			copied = at + found->size;
		}
		at += found ? found->size : 1;
	}
	evbuffer_drain(in, copied);
	evbuffer_remove_buffer(in, out, at - copied);
}

static bool holds_echo(const struct echo_set *set, const char *text, size_t size)
{
	for (size_t i = 0; i < set->count; i++)
		if (memmem(text, size, set->items[i]->real, set->items[i]->size))
			return true;
	return false;
}

void echo_swap_text(const struct echo_set *set, char **text)
{
	if (!*text || !holds_echo(set, *text, strlen(*text)))
		return;
	struct evbuffer *in = bufsock_buffer(), *out = bufsock_buffer();
	evbuffer_add(in, *text, strlen(*text));
	echo_swap(set, in, out, ECHO_LAST);
	evbuffer_add(out, "", 1);
	head_replace(text, (const char *)evbuffer_pullup(out, -1));
	evbuffer_free(in);
	evbuffer_free(out);
}

#include "session/gate/swap.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/base64.h"
#include "base/percent.h"
#include "base/text.h"
#include "secrets/placeholder.h"
#include "session/gate/sigv4.h"
#include "session/sockets/bufsock.h"

/* Where a placeholder stands in some text. */
struct span {
	size_t at, size;
};

static void put_in(struct buf *out, const char *text, size_t size, struct span p, const char *with,
		   size_t with_size)
{
	buf_add(out, text, p.at);
	buf_add(out, with, with_size);
	buf_add(out, text + p.at + p.size, size - p.at - p.size);
}

/* What follows a scheme such as "Bearer ", or the whole value if it has none. */
static const char *past_scheme(const char *value)
{
	const char *at = value;

	while (isalnum((unsigned char)*at) || *at == '-' || *at == '_')
		at++;
	return at > value && *at == ' ' ? at + strspn(at, " ") : value;
}

static bool is_basic(const char *value, struct buf *decoded)
{
	return strncasecmp(value, "Basic ", 6) == 0 && base64_decode(decoded, past_scheme(value));
}

static bool find_whole(const char *value, const char *placeholder, struct span *p)
{
	const char *key = sigv4_access_key(value);

	p->size = strlen(placeholder);
	if (key) {
		p->at = (size_t)(key - value);
		return text_starts(key, placeholder) && key[p->size] == '/';
	}
	p->at = strcmp(value, placeholder) == 0 ? 0 : (size_t)(past_scheme(value) - value);
	return strcmp(value + p->at, placeholder) == 0;
}

/* As the whole name or the whole password, or as both when the value has the colon. */
static bool find_in_basic(const struct buf *pair, const char *placeholder, struct span *p)
{
	const char *text = buf_text(pair), *colon = strchr(text, ':');

	*p = (struct span){ 0, strlen(placeholder) };
	if (strlen(text) != pair->len)
		return false;
	if (text_starts(text, placeholder) && (text + p->size == colon || p->size == pair->len))
		return true;
	p->at = colon ? (size_t)(colon + 1 - text) : 0;
	return colon && strcmp(colon + 1, placeholder) == 0;
}

static bool in_field(const struct header *f, const struct credential *c)
{
	AUTO_WIPED struct buf pair = { 0 };
	struct span p;

	return strcasecmp(f->name, c->header) == 0 &&
	       (find_whole(f->value, c->placeholder, &p) ||
		(is_basic(f->value, &pair) && find_in_basic(&pair, c->placeholder, &p)));
}

/* As the whole value of a parameter. */
static bool find_in_query(const char *target, const struct credential *c, struct span *p)
{
	const char *placeholder = c->placeholder;

	if (!c->in_query && !c->parameter)
		return false;
	for (const char *at = strchr(target, '?'); at; at = strchr(at, '&')) {
		AUTO_WIPED struct buf decoded = { 0 };
		const char *name = at + 1;
		size_t size = strcspn(name, "=&");

		at = name + size;
		if (*at != '=' || !(c->in_query || (size == strlen(c->parameter) &&
						    text_starts(name, c->parameter))))
			continue;
		*p = (struct span){ (size_t)(at + 1 - target), strcspn(at + 1, "&") };
		percent_decode(&decoded, at + 1, p->size);
		if (decoded.len == strlen(placeholder) && strcmp(decoded.data, placeholder) == 0)
			return true;
	}
	return false;
}

static void spell_for_body(struct buf *out, const struct head *h, const char *bytes, size_t size)
{
	const char *type = head_get(h, "Content-Type");

	if (type && strcasestr(type, "x-www-form-urlencoded"))
		percent_encode(out, bytes, size, "");
	else if (type && strcasestr(type, "json"))
		echo_spell_json(out, bytes, size);
	else
		buf_add(out, bytes, size);
}

static ssize_t find_in_body(const struct swap *s, const struct credential *c, size_t *size)
{
	AUTO_BUF struct buf spelt = { 0 };

	if (!c->in_body || !s->body)
		return -1;
	spell_for_body(&spelt, s->head, c->placeholder, strlen(c->placeholder));
	*size = spelt.len;
	return evbuffer_search(s->body, spelt.data, spelt.len, NULL).pos;
}

bool swap_needs_body(const struct head *h, const struct credential *c)
{
	if (c->sigv4)
		return sigv4_needs_body(h);
	return c->in_body && !head_begins(h, "Content-Type", "application/grpc") &&
	       !head_get(h, "Content-Encoding");
}

/* The credential as if it had only its placeholder of that number. False past the last. */
static bool with_placeholder(const struct credential *c, size_t number, struct credential *out)
{
	if (number > c->also.count)
		return false;
	*out = *c;
	out->placeholder = number ? c->also.items[number - 1] : c->placeholder;
	return true;
}

static bool finds(const struct swap *s, const struct credential *c)
{
	struct span p;

	if (c->sigv4)
		return sigv4_signed_with(s->head, s->body, c->placeholder) != SIGV4_NO;
	for (size_t i = 0; i < s->head->count; i++)
		if (in_field(&s->head->fields[i], c))
			return true;
	return find_in_query(s->head->target, c, &p) || find_in_body(s, c, &p.size) >= 0;
}

bool swap_finds(const struct swap *s, const struct credential *c)
{
	struct credential one;

	for (size_t n = 0; with_placeholder(c, n, &one); n++)
		if (finds(s, &one))
			return true;
	return false;
}

static bool glimpses(const struct head *h, const struct credential *c)
{
	for (size_t i = 0; i < h->count; i++) {
		AUTO_BUF struct buf pair = { 0 };
		const char *value = h->fields[i].value;

		if (strstr(is_basic(value, &pair) ? buf_text(&pair) : value, c->placeholder))
			return true;
	}
	return strstr(h->target, c->placeholder);
}

/* A short placeholder would be seen by chance. */
bool swap_glimpses(const struct head *h, const struct credential *c)
{
	struct credential one;

	for (size_t n = 0; with_placeholder(c, n, &one); n++)
		if (strlen(one.placeholder) >= PLACEHOLDER_MIN && glimpses(h, &one))
			return true;
	return false;
}

static void swap_field(struct swap *s, struct header *f, const struct credential *c)
{
	AUTO_WIPED struct buf pair = { 0 }, swapped = { 0 }, value = { 0 };
	struct span p;

	if (find_whole(f->value, c->placeholder, &p)) {
		put_in(&value, f->value, strlen(f->value), p, c->value, c->size);
	} else if (is_basic(f->value, &pair) && find_in_basic(&pair, c->placeholder, &p)) {
		const char *sent = past_scheme(f->value);
		size_t scheme = (size_t)(sent - f->value);

		put_in(&swapped, pair.data, pair.len, p, c->value, c->size);
		buf_add(&value, f->value, scheme);
		base64_encode(&value, swapped.data, swapped.len);
		echoes_add(s->echoes, value.data + scheme, value.len - scheme, sent, strlen(sent));
	}
	head_replace(&f->value, buf_text(&value));
}

/* Only the first: a second could stand in a parameter that the server stores and shows. */
static void swap_query(struct swap *s, const struct credential *c)
{
	AUTO_WIPED struct buf value = { 0 }, target = { 0 };
	struct span p;

	if (!find_in_query(s->head->target, c, &p))
		return;
	percent_encode(&value, c->value, c->size, "");
	put_in(&target, s->head->target, strlen(s->head->target), p, value.data, value.len);
	head_replace(&s->head->target, target.data);
}

static void swap_body(struct swap *s, const struct credential *c)
{
	AUTO_WIPED struct buf value = { 0 };
	char length[24];
	size_t size;
	ssize_t at = find_in_body(s, c, &size);

	if (at < 0)
		return;
	struct evbuffer *done = bufsock_buffer();
	spell_for_body(&value, s->head, c->value, c->size);
	for (; at >= 0; at = find_in_body(s, c, &size)) {
		evbuffer_remove_buffer(s->body, done, (size_t)at);
		evbuffer_drain(s->body, size);
		evbuffer_add(done, buf_text(&value), value.len);
	}
	evbuffer_prepend_buffer(s->body, done);
	evbuffer_free(done);
	snprintf(length, sizeof length, "%zu", evbuffer_get_length(s->body));
	if (head_get(s->head, "Content-Length"))
		head_set(s->head, "Content-Length", length);
}

static int swap_one(struct swap *s, const struct credential *c, struct err *e)
{
	for (size_t i = 0; i < s->head->count; i++) {
		if (!in_field(&s->head->fields[i], c))
			continue;
		if (strcspn(c->value, "\r\n") != c->size)
			return err_set(e, 0,
				       "the secret %s has a line break or a NUL in it, which "
				       "no header can carry",
				       c->name);
		swap_field(s, &s->head->fields[i], c);
	}
	swap_query(s, c);
	swap_body(s, c);
	return 0;
}

/* A signature is read before anything that it covers is swapped, and made after. */
int swap_apply(struct swap *s, const struct keyring *keys, const struct strv *names, struct err *e)
{
	const struct credential *signer = NULL;
	enum sigv4_style style = SIGV4_NO;
	struct credential one;

	for (size_t i = 0; i < names->count; i++) {
		const struct credential *c = keyring_find(keys, names->items[i]);

		if (!c || !c->value)
			return err_set(e, 0, "the secret %s is not unlocked", names->items[i]);
		if (!c->sigv4)
			continue;
		signer = c;
		style = SIGV4_NO;
		for (size_t n = 0; style == SIGV4_NO && with_placeholder(c, n, &one); n++)
			style = sigv4_signed_with(s->head, s->body, one.placeholder);
	}
	for (size_t i = 0; i < names->count; i++) {
		const struct credential *c = keyring_find(keys, names->items[i]);

		for (size_t n = 0; !c->sigv4 && with_placeholder(c, n, &one); n++)
			if (swap_one(s, &one, e) < 0)
				return -1;
	}
	return signer ? sigv4_sign(s->head, s->body, style, signer->value, e) : 0;
}

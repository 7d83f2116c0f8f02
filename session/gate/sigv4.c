#include "session/gate/sigv4.h"

#include <sodium.h>
#include <string.h>

#include "base/mem.h"
#include "base/percent.h"
#include "base/text.h"
#include "session/gate/echo.h"

#define SCHEME "AWS4-HMAC-SHA256"
#define BODY_HASH "x-amz-content-sha256"

enum { DIGEST = crypto_hash_sha256_BYTES, HEX = 2 * DIGEST };

struct hex {
	char text[HEX + 1];
};

static const char *member(const char *authorization, const char *name)
{
	const char *at = authorization && text_starts(authorization, SCHEME " ")
				 ? strstr(authorization, name)
				 : NULL;

	return at ? at + strlen(name) : NULL;
}

const char *sigv4_access_key(const char *authorization)
{
	return member(authorization, "Credential=");
}

bool sigv4_needs_body(const struct head *h)
{
	return sigv4_access_key(head_get(h, "Authorization")) && !head_get(h, BODY_HASH);
}

static struct hex hash(const void *bytes, size_t size)
{
	unsigned char digest[DIGEST];
	struct hex hex;

	crypto_hash_sha256(digest, size ? bytes : "", size);
	sodium_bin2hex(hex.text, sizeof hex.text, digest, sizeof digest);
	return hex;
}

static void hmac(unsigned char out[DIGEST], const void *key, size_t size, const char *text)
{
	crypto_auth_hmacsha256_state state;

	crypto_auth_hmacsha256_init(&state, key, size);
	crypto_auth_hmacsha256_update(&state, (const unsigned char *)text, strlen(text));
	crypto_auth_hmacsha256_final(&state, out);
}

static void put_path(struct buf *out, const char *target, enum sigv4_style style)
{
	AUTO_FREE char *path = xstrndup(target, strcspn(target, "?"));
	AUTO_STRV struct strv segments = { 0 }, kept = { 0 };

	if (style == SIGV4_S3) {
		buf_puts(out, path);
		return;
	}
	strv_split(&segments, path, "/");
	for (size_t i = 0; i < segments.count; i++) {
		if (strcmp(segments.items[i], "..") == 0 && kept.count > 0)
			strv_remove(&kept, kept.count - 1);
		else if (strcmp(segments.items[i], ".") != 0 &&
			 strcmp(segments.items[i], "..") != 0)
			strv_add(&kept, segments.items[i]);
	}
	for (size_t i = 0; i < kept.count; i++) {
		buf_putc(out, '/');
		percent_encode(out, kept.items[i], strlen(kept.items[i]), "");
	}
	if (kept.count == 0 || text_ends(path, "/"))
		buf_putc(out, '/');
}

static void put_encoded(struct buf *out, const char *text, size_t size)
{
	AUTO_BUF struct buf plain = { 0 };

	percent_decode(&plain, text, size);
	percent_encode(out, buf_text(&plain), plain.len, "");
}

/* A space stands for = while sorting, so that "a" comes before "a-b". */
static void put_query(struct buf *out, const char *target)
{
	AUTO_STRV struct strv given = { 0 }, pairs = { 0 };
	const char *query = strchr(target, '?');

	strv_split(&given, query ? query + 1 : "", "&");
	for (size_t i = 0; i < given.count; i++) {
		AUTO_BUF struct buf pair = { 0 };
		size_t name = strcspn(given.items[i], "=");
		const char *value = given.items[i] + name + (given.items[i][name] == '=');

		put_encoded(&pair, given.items[i], name);
		buf_putc(&pair, ' ');
		put_encoded(&pair, value, strlen(value));
		strv_add(&pairs, pair.data);
	}
	strv_sort(&pairs);
	for (size_t i = 0; i < pairs.count; i++) {
		pairs.items[i][strcspn(pairs.items[i], " ")] = '=';
		buf_printf(out, "%s%s", i ? "&" : "", pairs.items[i]);
	}
}

static void put_header(struct buf *out, const struct head *h, const char *name)
{
	const char *sought = strcmp(name, "host") == 0 && !head_get(h, name) ? ":authority" : name;
	const char *separator = "";

	buf_printf(out, "%s:", name);
	for (size_t i = 0; i < h->count; i++) {
		if (strcasecmp(h->fields[i].name, sought) != 0)
			continue;
		buf_puts(out, separator);
		separator = ",";
		for (const char *at = h->fields[i].value; *at; at++)
			if (*at != ' ' || at[1] != ' ')
				buf_putc(out, *at);
	}
	buf_putc(out, '\n');
}

static bool put_request(struct buf *out, const struct head *h, struct evbuffer *body,
			enum sigv4_style style)
{
	const char *list = member(head_get(h, "Authorization"), "SignedHeaders=");
	const char *stated = head_get(h, BODY_HASH);
	AUTO_STRV struct strv names = { 0 };

	if (!list || (!stated && !body))
		return false;
	AUTO_FREE char *signed_headers = xstrndup(list, strcspn(list, ", "));
	strv_split(&names, signed_headers, ";");
	if (names.count > h->count)
		return false;
	buf_printf(out, "%s\n", h->method);
	put_path(out, h->target, style);
	buf_putc(out, '\n');
	put_query(out, h->target);
	buf_putc(out, '\n');
	for (size_t i = 0; i < names.count; i++)
		put_header(out, h, names.items[i]);
	buf_printf(out, "\n%s\n%s", signed_headers,
		   stated ? stated
			  : hash(evbuffer_pullup(body, -1), evbuffer_get_length(body)).text);
	return true;
}

static bool compute(const struct head *h, struct evbuffer *body, enum sigv4_style style,
		    const char *key, struct hex *out)
{
	const char *id = sigv4_access_key(head_get(h, "Authorization"));
	const char *slash = id ? strchr(id, '/') : NULL, *date = head_get(h, "X-Amz-Date");
	AUTO_WIPED struct buf request = { 0 }, seed = { 0 };
	AUTO_STRV struct strv parts = { 0 };
	unsigned char mac[DIGEST];

	if (!slash || !date || !put_request(&request, h, body, style))
		return false;
	AUTO_FREE char *scope = xstrndup(slash + 1, strcspn(slash + 1, ", "));
	AUTO_FREE char *text =
		xasprintf(SCHEME "\n%s\n%s\n%s", date, scope, hash(request.data, request.len).text);
	strv_split(&parts, scope, "/");
	if (parts.count != 4)
		return false;
	buf_printf(&seed, "AWS4%s", key);
	hmac(mac, seed.data, seed.len, parts.items[0]);
	for (size_t i = 1; i < parts.count; i++)
		hmac(mac, mac, sizeof mac, parts.items[i]);
	hmac(mac, mac, sizeof mac, text);
	sodium_bin2hex(out->text, sizeof out->text, mac, sizeof mac);
	return true;
}

enum sigv4_style sigv4_signed_with(const struct head *h, struct evbuffer *body, const char *key)
{
	const char *given = member(head_get(h, "Authorization"), "Signature=");
	struct hex ours;

	for (enum sigv4_style style = SIGV4_S3; given && style <= SIGV4_GENERAL; style++)
		if (compute(h, body, style, key, &ours) && text_starts(given, ours.text))
			return style;
	return SIGV4_NO;
}

int sigv4_sign(struct head *h, struct evbuffer *body, enum sigv4_style style, const char *key,
	       struct err *e)
{
	char *signature = (char *)member(head_get(h, "Authorization"), "Signature=");
	struct hex ours;

	if (head_begins(h, BODY_HASH, "STREAMING-AWS4"))
		return err_set(e, 0,
			       "an upload that signs each chunk cannot be signed again; turn "
			       "chunked encoding or payload signing off in the AWS client");
	if (style == SIGV4_NO || !signature || strlen(signature) < HEX ||
	    !compute(h, body, style, key, &ours))
		return err_set(e, 0, "its AWS signature cannot be made again");
	memcpy(signature, ours.text, HEX);
	return 0;
}

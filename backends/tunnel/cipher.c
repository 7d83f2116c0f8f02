#include "backends/tunnel/cipher.h"

#include <sodium.h>
#include <string.h>
#include <zlib.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/reader.h"

enum {
	MAGIC_SIZE = sizeof CIPHER_MAGIC - 1,
	NONCE_SIZE = 32,
	TAG_SIZE = crypto_aead_chacha20poly1305_IETF_ABYTES,
	PLAIN_MAX = UINT16_MAX - TAG_SIZE - 1,
	DEFLATED_LEAST = 1024,
	FRAMES_UNTRIED = 32, /* After one that would not shrink, as a download over TLS does not. */
	READ_SIZE = 128 << 10,
	KEPT_ROOM = 1 << 20,
};

enum frame_kind { FRAME_PLAIN, FRAME_DEFLATED };

struct direction {
	uint8_t key[CIPHER_KEY_SIZE];
	uint8_t count[crypto_aead_chacha20poly1305_IETF_NPUBBYTES];
};

struct cipher {
	enum cipher_side side;
	struct cipher_key *key;
	int in, out, plain, their_plain;
	struct buf received, unsent, opened;
	uint8_t nonces[2][NONCE_SIZE]; /* By side. */
	struct direction from[2];      /* By the side that sends. */
	bool greeted, proven;
	unsigned untried;
};

struct cipher *cipher_new(enum cipher_side side, struct cipher_key *key, int in, int out,
			  const struct buf *first, struct err *e)
{
	struct cipher *c = xcalloc(1, sizeof *c);

	*c = (struct cipher){ side, key, in, out, .plain = -1, .their_plain = -1 };
	if (fd_pair(&c->plain, &c->their_plain) < 0 || fd_nonblock(c->plain) < 0 ||
	    fd_nonblock(in) < 0 || fd_nonblock(out) < 0) {
		err_set(e, errno, "take the pod's stream");
		cipher_free(c);
		return NULL;
	}
	randombytes_buf(c->nonces[side], NONCE_SIZE);
	if (first)
		buf_add(&c->unsent, first->data, first->len);
	if (side == CIPHER_POD) {
		buf_puts(&c->unsent, CIPHER_MAGIC);
		buf_add(&c->unsent, c->nonces[side], NONCE_SIZE);
	}
	return c;
}

void cipher_free(struct cipher *c)
{
	if (!c)
		return;
	fd_drop(&c->in);
	fd_drop(&c->out);
	fd_drop(&c->plain);
	fd_drop(&c->their_plain);
	buf_free(&c->received);
	buf_free(&c->unsent);
	buf_free(&c->opened);
	sodium_memzero(c, sizeof *c);
	free(c);
}

int cipher_take_plain(struct cipher *c)
{
	return fd_take(&c->their_plain);
}

bool cipher_is_proven(const struct cipher *c)
{
	return c->proven;
}

static void derive_keys(struct cipher *c)
{
	uint8_t both[2][CIPHER_KEY_SIZE];

	crypto_generichash(both[0], sizeof both, c->nonces[0], sizeof c->nonces, c->key->bytes,
			   CIPHER_KEY_SIZE);
	memcpy(c->from[CIPHER_HOST].key, both[CIPHER_HOST], CIPHER_KEY_SIZE);
	memcpy(c->from[CIPHER_POD].key, both[CIPHER_POD], CIPHER_KEY_SIZE);
	sodium_memzero(both, sizeof both);
	c->greeted = true;
}

/* These three take from `r`, which is bad afterwards if too little has come. False is nonsense. */

static bool hear_pod(struct cipher *c, struct reader *r)
{
	static const uint8_t withheld[CIPHER_KEY_SIZE];
	const uint8_t *magic = reader_take(r, MAGIC_SIZE), *nonce = reader_take(r, NONCE_SIZE);

	if (r->bad)
		return true;
	if (memcmp(magic, CIPHER_MAGIC, MAGIC_SIZE) != 0)
		return false;
	memcpy(c->nonces[CIPHER_POD], nonce, NONCE_SIZE);
	buf_add(&c->unsent, c->nonces[CIPHER_HOST], NONCE_SIZE);
	buf_add(&c->unsent, c->key->shared ? withheld : c->key->bytes, CIPHER_KEY_SIZE);
	derive_keys(c);
	return true;
}

static bool hear_host(struct cipher *c, struct reader *r)
{
	const uint8_t *nonce = reader_take(r, NONCE_SIZE), *key = reader_take(r, CIPHER_KEY_SIZE);

	if (r->bad)
		return true;
	memcpy(c->nonces[CIPHER_HOST], nonce, NONCE_SIZE);
	if (sodium_is_zero(c->key->bytes, CIPHER_KEY_SIZE))
		memcpy(c->key->bytes, key, CIPHER_KEY_SIZE);
	derive_keys(c);
	return !sodium_is_zero(c->key->bytes, CIPHER_KEY_SIZE);
}

static bool unpack(struct cipher *c, const uint8_t *frame, size_t size)
{
	uLongf got = PLAIN_MAX;

	if (frame[0] == FRAME_PLAIN) {
		buf_add(&c->opened, frame + 1, size - 1);
		return true;
	}
	if (frame[0] != FRAME_DEFLATED || c->side != CIPHER_POD ||
	    uncompress((uint8_t *)buf_reserve(&c->opened, got), &got, frame + 1, size - 1) != Z_OK)
		return false;
	buf_resize(&c->opened, c->opened.len + got);
	return true;
}

static bool open_frame(struct cipher *c, struct reader *r)
{
	struct direction *d = &c->from[!c->side];
	struct reader frame = reader_field(r, 2, UINT16_MAX);
	uint8_t plain[1 + PLAIN_MAX];

	if (r->bad)
		return true;
	if (frame.left <= TAG_SIZE ||
	    crypto_aead_chacha20poly1305_ietf_decrypt(plain, NULL, NULL, frame.at, frame.left, NULL,
						      0, d->count, d->key) < 0 ||
	    !unpack(c, plain, frame.left - TAG_SIZE))
		return false;
	sodium_increment(d->count, sizeof d->count);
	c->proven = c->key->shared = true;
	return true;
}

static bool is_over(ssize_t result)
{
	return result == 0 || (result < 0 && errno != EAGAIN && errno != EINTR);
}

static bool receive(struct cipher *c)
{
	ssize_t n = read(c->in, buf_reserve(&c->received, READ_SIZE), READ_SIZE);

	if (n <= 0)
		return !is_over(n);
	buf_resize(&c->received, c->received.len + (size_t)n);
	struct reader r = { (const uint8_t *)c->received.data, c->received.len, false };
	size_t left = r.left;

	for (; !r.bad; left = r.bad ? left : r.left)
		if (!(c->greeted              ? open_frame
		      : c->side == CIPHER_POD ? hear_host
					      : hear_pod)(c, &r))
			return false;
	buf_consume(&c->received, c->received.len - left);
	return true;
}

/* Returns the size that the frame has afterwards. */
static size_t pack(struct cipher *c, uint8_t *frame, size_t size)
{
	uint8_t packed[PLAIN_MAX];
	uLongf got = size - size / 8;

	if (c->untried) {
		c->untried--;
		return size;
	}
	if (compress2(packed, &got, frame + 1, size - 1, Z_BEST_SPEED) != Z_OK) {
		c->untried = FRAMES_UNTRIED;
		return size;
	}
	frame[0] = FRAME_DEFLATED;
	memcpy(frame + 1, packed, got);
	return 1 + got;
}

static bool seal_frame(struct cipher *c)
{
	struct direction *d = &c->from[c->side];
	uint8_t plain[1 + PLAIN_MAX];
	ssize_t n = read(c->plain, plain + 1, PLAIN_MAX);

	if (n <= 0)
		return !is_over(n);
	size_t size = 1 + (size_t)n;

	plain[0] = FRAME_PLAIN;
	if (c->side == CIPHER_HOST && n >= DEFLATED_LEAST)
		size = pack(c, plain, size);
	buf_number(&c->unsent, size + TAG_SIZE, 2);
	crypto_aead_chacha20poly1305_ietf_encrypt(
		(uint8_t *)buf_reserve(&c->unsent, size + TAG_SIZE), NULL, plain, size, NULL, 0,
		NULL, d->count, d->key);
	buf_resize(&c->unsent, c->unsent.len + size + TAG_SIZE);
	sodium_increment(d->count, sizeof d->count);
	return true;
}

static bool write_some(int fd, struct buf *bytes)
{
	ssize_t n = bytes->len ? write(fd, bytes->data, bytes->len) : 0;

	if (n > 0)
		buf_consume(bytes, (size_t)n);
	if (!bytes->len && bytes->room > KEPT_ROOM)
		buf_free(bytes);
	return n >= 0 || !is_over(n);
}

static struct pollfd wish(int fd, bool read, bool write)
{
	return (struct pollfd){ read || write ? fd : -1,
				(short)((read ? POLLIN : 0) | (write ? POLLOUT : 0)), 0 };
}

void cipher_poll(const struct cipher *c, struct pollfd fds[CIPHER_FDS])
{
	fds[0] = wish(c->in, !c->opened.len, false);
	fds[1] = wish(c->out, false, c->unsent.len);
	fds[2] = wish(c->plain, c->greeted && !c->unsent.len, c->opened.len);
}

bool cipher_work(struct cipher *c)
{
	if ((!c->opened.len && !receive(c)) || !write_some(c->plain, &c->opened))
		return false;
	if (c->greeted && !c->unsent.len && !seal_frame(c))
		return false;
	return write_some(c->out, &c->unsent);
}

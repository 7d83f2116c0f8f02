#include "session/policy/gitindex.h"

#include <endian.h>
#include <limits.h>
#include <openssl/evp.h>
#include <sodium.h>
#include <string.h>

#include "base/mem.h"
#include "base/reader.h"

enum { SHA1_SIZE = 20, SHA256_SIZE = 32, EXTENDED = 0x4000, STAGE = 0x3000, STAT_WORDS = 10 };

struct cursor {
	struct reader in;
	size_t hash_size;
	uint32_t version, left;

	/* The present entry. */
	const uint8_t *start, *object;
	struct git_stat stat;
	uint32_t flags;
	char path[PATH_MAX];
};

static bool begin(struct cursor *c, const struct buf *index, size_t hash_size)
{
	*c = (struct cursor){ .hash_size = hash_size };
	if (!hash_size || index->len < hash_size)
		return false;
	c->in = (struct reader){ .at = (const uint8_t *)index->data,
				 .left = index->len - hash_size };
	const uint8_t *magic = reader_take(&c->in, 4);

	c->version = reader_u32(&c->in);
	c->left = reader_u32(&c->in);
	c->in.bad |= !magic || memcmp(magic, "DIRC", 4) != 0 || c->version < 2 || c->version > 4;
	return !c->in.bad;
}

/* In version 4 a path starts by saying how much of the one before it to drop. */
static size_t take_kept(struct cursor *c)
{
	size_t before = strlen(c->path);

	if (c->version < 4)
		return 0;
	uint8_t byte = reader_u8(&c->in);
	size_t dropped = byte & 127;

	while (byte & 128 && dropped <= before) {
		byte = reader_u8(&c->in);
		dropped = (dropped + 1) << 7 | (byte & 127);
	}
	c->in.bad |= dropped > before;
	return c->in.bad ? 0 : before - dropped;
}

static bool next(struct cursor *c)
{
	uint32_t words[STAT_WORDS];

	if (!c->left || c->in.bad)
		return false;
	c->left--;
	c->start = c->in.at;
	for (size_t i = 0; i < COUNT(words); i++)
		words[i] = reader_u32(&c->in);
	memcpy(&c->stat, words, sizeof c->stat);
	c->object = reader_take(&c->in, c->hash_size);
	c->flags = reader_u16(&c->in);
	if (c->flags & EXTENDED)
		c->flags |= (uint32_t)reader_u16(&c->in) << 16;
	size_t kept = take_kept(c), size = strnlen((const char *)c->in.at, c->in.left) + 1;
	const uint8_t *rest = reader_take(&c->in, size);

	c->in.bad |= kept + size > sizeof c->path;
	if (c->in.bad)
		return false;
	memcpy(c->path + kept, rest, size);
	if (c->version < 4)
		reader_take(&c->in, (8 - (size_t)(c->in.at - c->start) % 8) % 8);
	return !c->in.bad;
}

/* An extension, with its name and length. */
static struct reader next_extension(struct cursor *c)
{
	struct reader whole = { .at = c->in.at };

	reader_take(&c->in, 4);
	reader_field(&c->in, 4, UINT32_MAX);
	whole.left = c->in.bad ? 0 : (size_t)(c->in.at - whole.at);
	return whole;
}

/* These say what one side's files were like, or where the others are in the file. */
static bool is_local(struct reader extension)
{
	static const char *const names[] = { "UNTR", "FSMN", "EOIE", "IEOT" };

	for (size_t i = 0; i < COUNT(names); i++)
		if (memcmp(extension.at, names[i], 4) == 0)
			return true;
	return false;
}

static void checksum(const char *bytes, size_t size, size_t hash_size, uint8_t *out)
{
	memset(out, 0, hash_size);
	EVP_Digest(bytes, size, out, NULL, hash_size == SHA1_SIZE ? EVP_sha1() : EVP_sha256(),
		   NULL);
}

static bool parses(const struct buf *index, size_t hash_size)
{
	struct cursor c;

	if (!begin(&c, index, hash_size))
		return false;
	while (next(&c))
		;
	while (c.in.left && !c.in.bad)
		next_extension(&c);
	return !c.in.bad;
}

/* It does not say which hash it uses, but it ends in the right place for only one. */
static size_t hash_size_of(const struct buf *index)
{
	return parses(index, SHA1_SIZE) ? SHA1_SIZE : parses(index, SHA256_SIZE) ? SHA256_SIZE : 0;
}

uint64_t gitindex_digest(const struct buf *index)
{
	uint64_t digest[crypto_generichash_BYTES_MIN / 8];
	crypto_generichash_state state;
	struct cursor c;

	if (!begin(&c, index, hash_size_of(index)))
		return 0;
	crypto_generichash_init(&state, NULL, 0, sizeof digest);
	while (next(&c)) {
		const uint32_t words[] = { c.stat.mode, c.flags };

		crypto_generichash_update(&state, (const uint8_t *)words, sizeof words);
		crypto_generichash_update(&state, c.object, c.hash_size);
		crypto_generichash_update(&state, (const uint8_t *)c.path, strlen(c.path) + 1);
	}
	for (struct reader it; c.in.left && (it = next_extension(&c)).left;)
		if (!is_local(it) && memcmp(it.at, "TREE", 4) != 0)
			crypto_generichash_update(&state, it.at, it.left);
	crypto_generichash_final(&state, (uint8_t *)digest, sizeof digest);
	return digest[0] | 1;
}

bool gitindex_paths(const struct buf *index, void (*each)(void *arg, const char *path), void *arg)
{
	struct cursor c;

	if (!begin(&c, index, hash_size_of(index)))
		return false;
	while (next(&c))
		each(arg, c.path);
	for (struct reader it; c.in.left && (it = next_extension(&c)).left;)
		if (memcmp(it.at, "link", 4) == 0)
			return false;
	return true;
}

/* Moves `old` on to the same path. git does not trust a stat that is as new as its index. */
static bool recall(struct cursor *old, int64_t old_written, struct cursor *c)
{
	while (strcmp(old->path, c->path) < 0)
		if (!next(old))
			return false;
	if (!old->object || old->in.bad || strcmp(old->path, c->path) != 0 ||
	    (old->flags | c->flags) & STAGE || old->stat.mode != c->stat.mode ||
	    old->hash_size != c->hash_size || memcmp(old->object, c->object, c->hash_size) != 0 ||
	    old->stat.written >= old_written)
		return false;
	c->stat = old->stat;
	return true;
}

static void put_stat(struct buf *out, size_t at, const struct git_stat *stat)
{
	uint32_t words[STAT_WORDS];

	memcpy(words, stat, sizeof words);
	for (size_t i = 0; i < COUNT(words); i++)
		words[i] = htobe32(words[i]);
	memcpy(out->data + at, words, sizeof words);
}

bool gitindex_adapt(struct buf *index, const struct buf *old, int64_t old_written,
		    gitindex_restat *restat, void *arg)
{
	const uint8_t *start = (const uint8_t *)index->data;
	struct buf out = { 0 };
	struct cursor c, before;
	uint8_t sum[SHA256_SIZE];

	if (!begin(&c, index, hash_size_of(index)))
		return false;
	begin(&before, old, hash_size_of(old));
	while (next(&c))
		if (restat(arg, c.path, &c.stat) || recall(&before, old_written, &c))
			put_stat(index, (size_t)(c.start - start), &c.stat);
	buf_add(&out, start, (size_t)(c.in.at - start));
	for (struct reader it; c.in.left && (it = next_extension(&c)).left;)
		if (!is_local(it))
			buf_add(&out, it.at, it.left);
	checksum(out.data, out.len, c.hash_size, sum);
	buf_add(&out, sum, c.hash_size);
	buf_free(index);
	*index = out;
	return true;
}

#include "session/supervisor/modules/broker/sshwire.h"

#include <openssl/hmac.h>
#include <sodium.h>
#include <string.h>

#include "base/base64.h"
#include "base/mem.h"
#include "base/reader.h"

enum { REQUEST_IDENTITIES = 11, SIGN_REQUEST = 13, EXTENSION = 27, USERAUTH_REQUEST = 50 };

static struct reader field(struct reader *r)
{
	return reader_field(r, 4, SSHWIRE_MAX);
}

static bool says(struct reader r, const char *text)
{
	return !r.bad && r.left == strlen(text) && !memcmp(r.at, text, r.left);
}

static struct sshwire_fingerprint fingerprint(const void *key, size_t size)
{
	struct sshwire_fingerprint out = { "SHA256:" };
	unsigned char hash[crypto_hash_sha256_BYTES];
	size_t used = strlen(out.text);

	crypto_hash_sha256(hash, key, size);
	sodium_bin2base64(out.text + used, sizeof out.text - used, hash, sizeof hash,
			  sodium_base64_VARIANT_ORIGINAL_NO_PADDING);
	return out;
}

/* A word that could be mistaken for more of the question is not shown at all. */
static void take_word(char *out, size_t room, struct reader word)
{
	size_t size = word.left;
	bool plain = size < room;

	for (size_t i = 0; plain && i < size; i++) {
		out[i] = (char)reader_u8(&word);
		plain = out[i] > ' ' && out[i] <= '~';
	}
	out[plain ? size : 0] = '\0';
}

/* OpenSSH's PROTOCOL.sshsig. */
static void read_sshsig(struct reader data, struct sshwire_request *out)
{
	const uint8_t *magic = reader_take(&data, 6);
	struct reader space = field(&data);

	for (int i = 0; i < 3; i++)
		field(&data);
	if (!data.bad && !data.left && !memcmp(magic, "SSHSIG", 6))
		take_word(out->space, sizeof out->space, space);
}

/* RFC 4252, section 7. OpenSSH's host-bound method adds the server's key to what is signed. */
static void read_userauth(struct reader data, struct sshwire_request *out)
{
	field(&data);
	uint8_t type = reader_u8(&data);
	struct reader user = field(&data);
	struct reader service = field(&data);
	struct reader method = field(&data);
	bool bound = says(method, "publickey-hostbound-v00@openssh.com");

	reader_u8(&data);
	field(&data);
	field(&data);
	struct reader host_key = bound ? field(&data) : (struct reader){ 0 };
	if (data.bad || data.left || type != USERAUTH_REQUEST || !says(service, "ssh-connection") ||
	    !(bound || says(method, "publickey")))
		return;
	take_word(out->user, sizeof out->user, user);
	if (bound)
		out->host_key = fingerprint(host_key.at, host_key.left);
}

struct sshwire_request sshwire_read(const uint8_t *message, size_t size)
{
	struct sshwire_request out = { .kind = SSHWIRE_REFUSED };
	struct reader r = { .at = message, .left = size };
	uint8_t type = reader_u8(&r);

	if ((type == REQUEST_IDENTITIES && !r.left) ||
	    (type == EXTENSION && says(field(&r), "session-bind@openssh.com")))
		out.kind = SSHWIRE_HARMLESS;
	if (type != SIGN_REQUEST)
		return out;
	struct reader key = field(&r);
	struct reader data = field(&r);
	reader_u32(&r);
	if (r.bad || r.left)
		return out;
	out.kind = SSHWIRE_SIGN;
	out.key = fingerprint(key.at, key.left);
	read_sshsig(data, &out);
	read_userauth(data, &out);
	return out;
}

/* A hashed name is |1|SALT|HMAC-SHA1, both in base64. */
static char *unhash(const char *hashed, const struct strv *guesses)
{
	AUTO_STRV struct strv parts = { 0 };
	AUTO_BUF struct buf salt = { 0 }, sum = { 0 };
	unsigned char made[EVP_MAX_MD_SIZE];
	unsigned size;

	strv_split(&parts, hashed, "|");
	if (parts.count != 3 || !base64_decode(&salt, parts.items[1]) ||
	    !base64_decode(&sum, parts.items[2]))
		return NULL;
	for (size_t i = 0; i < guesses->count; i++) {
		const char *name = guesses->items[i];

		if (HMAC(EVP_sha1(), buf_text(&salt), (int)salt.len, (const unsigned char *)name,
			 strlen(name), made, &size) &&
		    size == sum.len && !memcmp(made, sum.data, size))
			return xstrdup(name);
	}
	return NULL;
}

char *sshwire_known_host(const char *known_hosts, const struct sshwire_fingerprint *key,
			 const struct strv *guesses)
{
	AUTO_STRV struct strv lines = { 0 };
	char *name = NULL;

	strv_split(&lines, known_hosts, "\r\n");
	for (size_t i = 0; !name && i < lines.count; i++) {
		AUTO_STRV struct strv words = { 0 };
		AUTO_BUF struct buf blob = { 0 };

		strv_split(&words, lines.items[i], " \t");
		if (words.count < 3 || strchr("#@", *words.items[0]) ||
		    !base64_decode(&blob, words.items[2]) ||
		    strcmp(fingerprint(buf_text(&blob), blob.len).text, key->text) != 0)
			continue;
		name = *words.items[0] == '|'
			       ? unhash(words.items[0], guesses)
			       : xstrndup(words.items[0], strcspn(words.items[0], ","));
	}
	return name;
}

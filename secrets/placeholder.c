#include "secrets/placeholder.h"

#include <sodium.h>
#include <string.h>

#include "base/mem.h"

#define DIGITS "0123456789"
#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* Each stands before any prefix of itself. */
static const char *const issuers[] = {
	"sk-ant-api03-", "sk-ant-oat01-", "sk-ant-ort01-", "sk-ant-admin01-", "sk-ant-", "sk-proj-",
	"sk-svcacct-",   "sk-admin-",     "sk-or-v1-",     "sk-test-",        "sk-",     "sk_live_",
	"sk_test_",      "rk_live_",      "rk_test_",      "github_pat_",     "ghp_",    "gho_",
	"ghu_",          "ghs_",          "ghr_",          "glpat-",          "xoxb-",   "xoxp-",
	"AKIA",          "ASIA",          "AIza",          "ya29.",           "npm_",    "pypi-",
	"hf_",           "eyJ",
};

/* Narrowest first. */
static const char *const alphabets[] = {
	DIGITS, DIGITS "abcdef", DIGITS "ABCDEF", DIGITS UPPER, DIGITS LOWER,
};

static size_t span(const char *bytes, size_t size, const char *set)
{
	size_t n = 0;

	while (n < size && bytes[n] && strchr(set, bytes[n]))
		n++;
	return n;
}

static bool has_any(const char *bytes, size_t size, const char *set)
{
	for (; *set; set++)
		if (memchr(bytes, *set, size))
			return true;
	return false;
}

static size_t issuer_size(const char *value, size_t size)
{
	for (size_t i = 0; i < COUNT(issuers); i++) {
		size_t n = strlen(issuers[i]);

		if (size >= n + PLACEHOLDER_MIN && !memcmp(value, issuers[i], n))
			return n;
	}
	return 0;
}

/* How much of the value names its issuer. The first word of a passphrase must not pass for that. */
static size_t prefix_size(const char *value, size_t size)
{
	size_t known = issuer_size(value, size), tag = span(value, size, LOWER);

	if (known)
		return known;
	if (tag < 2 || tag > 4 || size < tag + 21 || !span(value + tag, 1, "-_"))
		return 0;
	return has_any(value, size, DIGITS) ? tag + 1 : 0;
}

static const char *alphabet_of(const char *body, size_t size)
{
	for (size_t i = 0; i < COUNT(alphabets); i++)
		if (span(body, size, alphabets[i]) == size)
			return alphabets[i];
	return DIGITS UPPER LOWER;
}

static bool is_uuid(const char *value, size_t size)
{
	return size == 36 && span(value, size, DIGITS "abcdef-") == size && value[8] == '-' &&
	       value[13] == '-' && value[18] == '-' && value[23] == '-';
}

/* Writes `length` bytes, which are at least as many as the value has. */
static void fill(const unsigned char *seed, const char *value, size_t size, char *made,
		 size_t length)
{
	size_t kept = prefix_size(value, size);
	bool uuid = is_uuid(value, size);
	const char *alphabet = uuid ? alphabets[1] : alphabet_of(value + kept, size - kept);
	size_t letters = strlen(alphabet);

	randombytes_buf_deterministic(made, length, seed);
	for (size_t i = 0; i < length; i++)
		made[i] = alphabet[(unsigned char)made[i] % letters];
	memcpy(made, value, uuid ? 0 : kept);
	for (size_t i = 8; uuid && i <= 23; i += 5)
		made[i] = '-';
}

char *placeholder_make(const char *label, const char *value, size_t size)
{
	size_t length = size < PLACEHOLDER_MIN ? 24 : size;
	unsigned char seed[PLACEHOLDER_SEED_SIZE];
	AUTO_FREE char *text = xasprintf("bellglass placeholder 1 %s", label);
	char *made = xcalloc(length + 1, 1);

	crypto_generichash(seed, sizeof seed, (unsigned char *)text, strlen(text), NULL, 0);
	fill(seed, value, size, made, length);
	return made;
}

void placeholder_fill(const unsigned char seed[PLACEHOLDER_SEED_SIZE], const char *value,
		      size_t size, char *out)
{
	unsigned char next[PLACEHOLDER_SEED_SIZE];

	memcpy(next, seed, sizeof next);
	do {
		fill(next, value, size, out, size);
		sodium_increment(next, sizeof next);
	} while (size && memcmp(out, value, size) == 0);
}

bool placeholder_has_issuer(const char *value, size_t size)
{
	return issuer_size(value, size) > 0;
}

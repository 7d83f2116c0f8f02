/* Which names and values look secret. */
#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/mem.h"
#include "base/strv.h"
#include "secrets/dotenv.h"

enum { RANDOM_RUN = 20, RANDOM_CHANGES = 6 };

/* Any word of a name may end in one of the first, or be one of the second. */
static const char *const secret_endings[] = {
	"SECRET",     "SECRETS",    "TOKEN",         "PASSWORD",    "PASSWD",
	"PASSPHRASE", "APIKEY",     "CREDENTIAL",    "CREDENTIALS", "SECRETKEY",
	"ACCESSKEY",  "PRIVATEKEY", "AUTHORIZATION", "PASSWORDS",   "AUTHIDENT",
};
static const char *const secret_words[] = { "KEY",  "KEYS", "PASS",   "PWD",    "PW",  "PAT",
					    "AUTH", "SALT", "PEPPER", "COOKIE", "PIN", "SMTPPASS" };

/* A name that ends in one of these describes a secret, and is none. */
static const char *const describing_words[] = {
	"URL",     "URI",    "HOST",     "DOMAIN", "ENDPOINT", "FILE",      "PATH",   "DIR",
	"NAME",    "USER",   "TYPE",     "MODE",   "PROVIDER", "ALGORITHM", "HEADER", "PREFIX",
	"TTL",     "EXPIRY", "EXPIRES",  "IN",     "TIMEOUT",  "LENGTH",    "LIMIT",  "PORT",
	"ENABLED", "ROUNDS", "USERNAME", "SIZE",   "SECONDS",  "PROVIDERS",
};
static const char *const plain_values[] = { "true", "false", "yes",  "no",
					    "on",   "off",   "null", "none" };

static bool listed(const char *word, size_t size, const char *const list[], size_t count,
		   bool ending)
{
	for (size_t i = 0; i < count; i++) {
		size_t length = strlen(list[i]);

		if ((ending ? size >= length : size == length) &&
		    strncasecmp(word + size - length, list[i], length) == 0)
			return true;
	}
	return false;
}

bool dotenv_name_is_secret(const char *name)
{
	AUTO_STRV struct strv words = { 0 };
	bool secret = false;

	strv_split(&words, name, "_.-0123456789");
	for (size_t i = 0; i < words.count; i++) {
		const char *word = words.items[i];
		size_t size = strlen(word);

		secret |= listed(word, size, secret_endings, COUNT(secret_endings), true) ||
			  listed(word, size, secret_words, COUNT(secret_words), false);
		if (i + 1 == words.count)
			secret &= !listed(word, size, describing_words, COUNT(describing_words),
					  false);
	}
	return secret;
}

bool dotenv_is_plain(const char *value, size_t size)
{
	bool reference = size > 3 && value[0] == '$' && value[1] == '{' &&
			 memchr(value, '}', size) == value + size - 1 && !memchr(value, '-', size);

	return size == 0 || reference || (size == 1 && isdigit((unsigned char)*value)) ||
	       listed(value, size, plain_values, COUNT(plain_values), false);
}

static int class_of(char c)
{
	return isdigit((unsigned char)c)   ? 1
	       : islower((unsigned char)c) ? 2
	       : isupper((unsigned char)c) ? 3
					   : 0;
}

static bool looks_random(const char *value, size_t size, bool joined)
{
	size_t run = 0, changes = 0;

	for (size_t i = 0; i < size; i++) {
		if (joined && (value[i] == '-' || value[i] == '_'))
			continue;
		if (!class_of(value[i])) {
			run = changes = 0;
			continue;
		}
		/* A capital before small letters is just a word's start. */
		changes += run++ && class_of(value[i - 1]) &&
			   class_of(value[i]) != class_of(value[i - 1]) &&
			   !(class_of(value[i - 1]) == 3 && class_of(value[i]) == 2);
		if (run >= RANDOM_RUN && changes >= RANDOM_CHANGES)
			return true;
	}
	return false;
}

bool dotenv_looks_random(const char *value, size_t size)
{
	return looks_random(value, size, false);
}

bool dotenv_looks_random_joined(const char *value, size_t size)
{
	return looks_random(value, size, true);
}

static bool holds(const char *value, size_t size, const char *part)
{
	return memmem(value, size, part, strlen(part)) != NULL;
}

/* scheme://user:PASSWORD@host. People leave "@" and "/" in passwords, so the last "@" ends it. */
static bool url_password(const char *value, size_t size, size_t *from, size_t *to)
{
	const char *scheme = memmem(value, size, "://", 3), *at = memrchr(value, '@', size);
	const char *user = scheme ? scheme + 3 : NULL;
	const char *colon = user && at && at > user ? memchr(user, ':', (size_t)(at - user)) : NULL;

	if (!colon || dotenv_is_plain(colon + 1, (size_t)(at - colon - 1)))
		return false;
	*from = (size_t)(colon + 1 - value);
	*to = (size_t)(at - value);
	return true;
}

/* As in a connection string or a query: "...;Password=...". */
static bool names_a_password(const char *value, size_t size)
{
	for (size_t i = 0; i < size; i++)
		if (value[i] == '=' &&
		    (listed(value, i, secret_endings, COUNT(secret_endings), true) ||
		     listed(value, i, (const char *[]){ "pwd", "key" }, 2, true)))
			return true;
	return false;
}

bool dotenv_secret_part(const char *name, const char *value, size_t size, size_t *from, size_t *to)
{
	*from = 0;
	*to = size;
	if (dotenv_is_plain(value, size))
		return false;
	if (dotenv_name_is_secret(name) || holds(value, size, "PRIVATE KEY") ||
	    names_a_password(value, size))
		return true;
	if (url_password(value, size, from, to) && !dotenv_looks_random(value, *from) &&
	    !dotenv_looks_random(value + *to, size - *to))
		return true;

	bool had_password = *from > 0;

	*from = 0;
	*to = size;
	return had_password || dotenv_looks_random(value, size);
}

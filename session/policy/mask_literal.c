/* Telling a secret that is written out in a script from the code around it. */
#include <fnmatch.h>
#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "secrets/dotenv.h"
#include "secrets/placeholder.h"
#include "session/policy/mask.h"

enum { URL_REACH = 256 };

/* Whoever has such a URL can post to it. */
static bool is_in_webhook(const struct mask_value *v, const char *bytes)
{
	size_t from = v->from;

	while (from && v->from - from < URL_REACH && !strchr("\"' \t\r\n", bytes[from - 1]))
		from--;

	AUTO_FREE char *url = xstrndup(bytes + from, v->to - from);

	return fnmatch("*://@(hooks.|api.telegram.org/|*webhook)*", url, FNM_EXTMATCH) == 0;
}

/* Not a variable, a call or a blank to fill in. */
static bool is_password(const struct mask_value *v, const char *bytes, const char *word)
{
	if (strpbrk(word, "$`{([<*") || text_starts(word, "%s"))
		return false;
	if (v->in_url)
		return strpbrk(word, "0123456789");
	return text_ends(v->name, "PASSWORD") && v->from && strchr("=\"'", bytes[v->from - 1]);
}

bool mask_is_literal(const struct mask_value *v, const char *bytes)
{
	const char *value = bytes + v->from;
	size_t size = v->to - v->from;

	if (v->kind == MASK_KEY || v->kind == MASK_BINARY)
		return true;
	if (dotenv_looks_random(value, size))
		return v->evidence >= MASK_NAMED || placeholder_has_issuer(value, size) ||
		       is_in_webhook(v, bytes);
	if (v->evidence < MASK_NAMED)
		return false;

	AUTO_FREE char *word = xstrndup(value, size);

	word[strcspn(word, " \t")] = 0;
	return is_password(v, bytes, word) || dotenv_looks_random_joined(word, strlen(word));
}

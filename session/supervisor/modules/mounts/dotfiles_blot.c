/* Placeholders that nothing brokers, in the place of a file's secrets. */
#include <sodium.h>
#include <string.h>

#include "base/mem.h"
#include "secrets/placeholder.h"
#include "session/supervisor/modules/mounts/dotfiles.h"

static bool is_secret(const struct mask_value *v, const char *bytes, enum wariness wariness)
{
	if (wariness == IN_SETTINGS && v->evidence >= MASK_NAMED && bytes[v->from] != '*')
		return true;
	return wariness == IN_SECRETS || mask_is_literal(v, bytes);
}

void dotfiles_blot_value(const struct mask_found *found, const struct mask_value *v, char *bytes)
{
	unsigned char seed[PLACEHOLDER_SEED_SIZE];

	crypto_generichash(seed, sizeof seed, (const unsigned char *)v->name, strlen(v->name), NULL,
			   0);
	for (size_t i = 0; i < v->span_count; i++) {
		const struct mask_span *span = &found->spans[v->first_span + i];
		size_t size = span->to - span->from;
		AUTO_FREE char *made = xcalloc(size + 1, 1);

		placeholder_fill(seed, bytes + span->from, size, made);
		memcpy(bytes + span->from, made, size);
	}
}

bool dotfiles_blot(unsigned formats, char *bytes, size_t size, enum wariness wariness)
{
	AUTO_MASK_FOUND struct mask_found found = { 0 };
	bool any = false;

	mask_find(formats, bytes, size, NULL, &found);
	for (size_t i = 0; i < found.count; i++) {
		if (!is_secret(&found.values[i], bytes, wariness))
			continue;
		dotfiles_blot_value(&found, &found.values[i], bytes);
		any = true;
	}
	return any;
}

bool dotfiles_blot_file(const char *path, char *bytes, size_t size)
{
	unsigned named = mask_formats_by_name(path);

	if (mask_holds_secrets(path, bytes, size))
		return dotfiles_blot(MASK_KEYS |
					     (named ? named : mask_format_by_shape(bytes, size)),
				     bytes, size, IN_SECRETS);
	return !memchr(bytes, 0, size) && dotfiles_blot(MASK_SETTINGS, bytes, size, IN_CODE);
}

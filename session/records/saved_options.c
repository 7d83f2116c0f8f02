#include "session/records/saved_options.h"

#include <string.h>

#include "base/base64.h"
#include "base/mem.h"
#include "base/text.h"
#include "secrets/local_key.h"

#define VARIABLE_KEY "sandbox.env"

enum { AT_KEY, AT_VALUE, AT_SEALED };

static char *item_of(const json_t *option, size_t index)
{
	return js_bytes(json_array_get(option, index));
}

static bool is_plain_value(const json_t *option)
{
	AUTO_FREE char *key = item_of(option, AT_KEY), *value = item_of(option, AT_VALUE);

	return key && value && strcmp(key, VARIABLE_KEY) == 0 && strchr(value, '=');
}

bool saved_options_has_plain(const json_t *options)
{
	for (size_t i = 0; i < json_array_size(options); i++)
		if (is_plain_value(json_array_get(options, i)))
			return true;
	return false;
}

int saved_options_seal(json_t *options, struct err *e)
{
	AUTO_SECRET struct secret *key = NULL;
	json_t *option;
	size_t i;

	json_array_foreach (options, i, option) {
		AUTO_FREE char *value = item_of(option, AT_VALUE);
		AUTO_BUF struct buf sealed = { 0 }, text = { 0 };

		if (!is_plain_value(option))
			continue;
		if (!key && !(key = local_key_load(e)))
			return -1;
		local_key_seal(key, value, strlen(value), &sealed);
		base64_encode(&text, sealed.data, sealed.len);
		json_array_set_new(option, AT_VALUE, js_textn(value, strcspn(value, "=")));
		json_array_append_new(option, json_string(text.data));
	}
	return 0;
}

json_t *saved_options_save(const struct settings *settings, struct err *e)
{
	AUTO_JSON json_t *options = json_array();

	for (const struct setting *at = NULL; (at = settings_next(settings, NULL, at));)
		if (at->source == FROM_OPTION && !at->spec->option_only)
			json_array_append_new(
				options, json_pack("[oo]", js_text(at->key), js_text(at->value)));
	return saved_options_seal(options, e) < 0 ? NULL : mem_take(&options);
}

static char *value_of(const json_t *option, struct err *e)
{
	AUTO_FREE char *text = item_of(option, AT_SEALED);
	AUTO_BUF struct buf sealed = { 0 }, value = { 0 };

	if (!text)
		return item_of(option, AT_VALUE);
	AUTO_SECRET struct secret *key = local_key_load(e);

	base64_decode(&sealed, text);
	if (!key || local_key_open(key, buf_text(&sealed), sealed.len, &value, e) < 0)
		return NULL;
	return buf_take(&value);
}

int saved_options_load(struct settings *settings, const json_t *options, struct err *e)
{
	const json_t *option;
	size_t i;

	json_array_foreach (options, i, option) {
		AUTO_FREE char *key = item_of(option, AT_KEY);
		AUTO_FREE char *value = value_of(option, &(struct err){ 0 });

		if (key && value &&
		    settings_add(settings, key, value, FROM_OPTION, "the session's earlier options",
				 e) < 0)
			return -1;
	}
	return 0;
}

static bool is_given(const struct settings *settings, const char *name)
{
	for (const struct setting *at = NULL; (at = settings_next(settings, VARIABLE_KEY, at));)
		if (at->source == FROM_OPTION && text_starts(at->value, name) &&
		    strcspn(at->value, "=") == strlen(name))
			return true;
	return false;
}

int saved_options_check(const struct settings *settings, const json_t *options, struct err *e)
{
	const json_t *option;
	size_t i;

	json_array_foreach (options, i, option) {
		AUTO_FREE char *name = item_of(option, AT_VALUE);

		if (!name || !json_array_get(option, AT_SEALED) || is_given(settings, name))
			continue;
		AUTO_FREE char *value = value_of(option, e);

		if (value)
			continue;
		err_wrap(e, "the value of --env %s", name);
		return err_hint(e, "or give --env %s=VALUE again", name);
	}
	return 0;
}

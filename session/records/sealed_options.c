#include "session/records/sealed_options.h"

#include <string.h>

#include "base/base64.h"
#include "base/mem.h"
#include "secrets/local_key.h"

char *option_item(const json_t *option, size_t index)
{
	return js_bytes(json_array_get(option, index));
}

static bool is_plain_value(const json_t *option)
{
	AUTO_FREE char *key = option_item(option, OPTION_KEY),
		       *value = option_item(option, OPTION_VALUE);

	return key && value && strcmp(key, VARIABLE_KEY) == 0 && strchr(value, '=');
}

bool options_have_plain(const json_t *options)
{
	for (size_t i = 0; i < json_array_size(options); i++)
		if (is_plain_value(json_array_get(options, i)))
			return true;
	return false;
}

int options_seal(json_t *options, struct err *e)
{
	AUTO_SECRET struct secret *key = NULL;
	json_t *option;
	size_t i;

	json_array_foreach (options, i, option) {
		AUTO_FREE char *value = option_item(option, OPTION_VALUE);
		AUTO_BUF struct buf sealed = { 0 }, text = { 0 };

		if (!is_plain_value(option))
			continue;
		if (!key && !(key = local_key_load(e)))
			return -1;
		local_key_seal(key, value, strlen(value), &sealed);
		base64_encode(&text, sealed.data, sealed.len);
		json_array_set_new(option, OPTION_VALUE, js_textn(value, strcspn(value, "=")));
		json_array_append_new(option, json_string(text.data));
	}
	return 0;
}

char *option_value(const json_t *option, struct err *e)
{
	AUTO_FREE char *text = option_item(option, OPTION_SEALED);
	AUTO_BUF struct buf sealed = { 0 }, value = { 0 };

	if (!text)
		return option_item(option, OPTION_VALUE);
	AUTO_SECRET struct secret *key = local_key_load(e);

	base64_decode(&sealed, text);
	if (!key || local_key_open(key, buf_text(&sealed), sealed.len, &value, e) < 0)
		return NULL;
	return buf_take(&value);
}

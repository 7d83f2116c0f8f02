#include "session/config/saved_options.h"

#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "session/records/sealed_options.h"

json_t *saved_options_save(const struct settings *settings, struct err *e)
{
	AUTO_JSON json_t *options = json_array();

	for (const struct setting *at = NULL; (at = settings_next(settings, NULL, at));)
		if (at->source == FROM_OPTION && !at->spec->option_only)
			json_array_append_new(
				options, json_pack("[oo]", js_text(at->key), js_text(at->value)));
	return options_seal(options, e) < 0 ? NULL : mem_take(&options);
}

int saved_options_load(struct settings *settings, const json_t *record, struct err *e)
{
	const json_t *option;
	size_t i;

	json_array_foreach (json_object_get(record, "options"), i, option) {
		AUTO_FREE char *key = option_item(option, OPTION_KEY);
		AUTO_FREE char *value = option_value(option, &(struct err){ 0 });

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

int saved_options_check(const struct settings *settings, const json_t *record, struct err *e)
{
	const json_t *option;
	size_t i;

	json_array_foreach (json_object_get(record, "options"), i, option) {
		AUTO_FREE char *name = option_item(option, OPTION_VALUE);

		if (!name || !json_array_get(option, OPTION_SEALED) || is_given(settings, name))
			continue;
		AUTO_FREE char *value = option_value(option, e);

		if (value)
			continue;
		err_wrap(e, "the value of --env %s", name);
		return err_hint(e, "or give --env %s=VALUE again", name);
	}
	return 0;
}

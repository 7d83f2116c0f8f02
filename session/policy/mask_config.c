#include "session/policy/mask_config.h"

#include <fnmatch.h>

#include "base/mem.h"

void mask_config_free(struct mask_config *config)
{
	strv_free(&config->choices);
	strv_free(&config->files);
	strv_free(&config->skip);
	free(mem_take(&config->target));
}

unsigned mask_config_formats(const struct mask_config *config, const char *path)
{
	unsigned formats = mask_formats_by_name(path);

	return !formats && strv_has(&config->files, path) ? MASK_ENV : formats;
}

bool mask_config_skips(const struct mask_config *config, const char *path)
{
	if (!config->skip.count)
		return false;

	AUTO_FREE char *whole = xasprintf("%s/%s", config->target ? config->target : "", path);

	for (size_t i = 0; i < config->skip.count; i++)
		if (fnmatch(config->skip.items[i], whole, 0) == 0)
			return true;
	return false;
}

/* The last match wins. */
static int choose(const void *arg, const char *name)
{
	const struct strv *choices = arg;

	for (size_t i = choices->count; i-- > 0;)
		if (choices->items[i][0] && fnmatch(choices->items[i] + 1, name, 0) == 0)
			return choices->items[i][0] == '+' ? 1 : -1;
	return 0;
}

struct mask_policy mask_config_policy(const struct mask_config *config)
{
	return (struct mask_policy){ choose, &config->choices };
}

bool mask_config_may_hold(const struct mask_config *config, const char *path, off_t size)
{
	return mask_may_hold(path, size) || (size > 0 && path && strv_has(&config->files, path));
}

bool mask_config_holds_secrets(const struct mask_config *config, const char *path,
			       const void *bytes, size_t size)
{
	if ((size && path && strv_has(&config->files, path)) ||
	    mask_holds_secrets(path, bytes, size))
		return true;
	if (!path || !config->choices.count)
		return false;

	AUTO_MASK_FOUND struct mask_found found = { 0 };
	struct mask_policy policy = mask_config_policy(config);

	mask_find(mask_formats_by_name(path), bytes, size, &policy, &found);
	return found.count > 0;
}

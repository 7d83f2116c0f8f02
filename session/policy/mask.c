#include "session/policy/mask.h"

#include <string.h>

#include "base/mem.h"

static bool has_secret_name(const char *path)
{
	static const char *const names[] = { ".env",   ".dev.vars", ".npmrc",  ".pypirc",
					     ".netrc", ".tfvars",   "mcp.json" };

	for (size_t i = 0; path && i < COUNT(names); i++)
		if (strstr(path, names[i]))
			return true;
	return false;
}

bool mask_may_hold(const char *path, off_t size)
{
	return size > 0 && (size <= MASK_SNIFF_MAX || has_secret_name(path));
}

bool mask_holds_secrets(const char *path, const void *bytes, size_t size)
{
	static const char label[] = "PRIVATE KEY-----";

	return mask_may_hold(path, (off_t)size) &&
	       (has_secret_name(path) || memmem(bytes, size, label, strlen(label)));
}

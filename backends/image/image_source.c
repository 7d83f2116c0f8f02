/* What the user means by the name of an image. */
#include <string.h>

#include "backends/image/image.h"
#include "backends/image/import.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"

static bool looks_like_path(const char *given)
{
	return strchr("/.~", *given) || text_ends(given, ".tar") || strstr(given, ".tar.") ||
	       text_ends(given, ".tgz");
}

bool image_is_reference(const char *given)
{
	return !looks_like_path(given) && !import_names_transport(given);
}

char *image_source(const char *given, const char *base, bool bare)
{
	struct err ignored;
	AUTO_FREE char *home = text_starts(given, "~/") ? paths_home(&ignored) : NULL;
	AUTO_FREE char *path = home            ? xasprintf("%s%s", home, given + 1)
			       : *given == '/' ? xstrdup(given)
					       : xasprintf("%s/%s", base, given);

	if (!looks_like_path(given) && (!bare || !image_path_length(path) || image_ready(given)))
		return xstrdup(given);

	char *tidy = paths_tidy(path);

	return tidy ? tidy : mem_take(&path);
}

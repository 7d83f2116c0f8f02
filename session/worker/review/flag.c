#include "session/worker/review/flag.h"

#include <string.h>

#include "base/mem.h"
#include "session/worker/review/caution.h"
#include "session/worker/review/dependencies.h"

enum { PACKAGES_NAMED = 12, PACKAGE_SHOWN = 120 };

bool flag_is_likely(const char *path)
{
	return caution_host_runs(path) || caution_hides(path) || dependencies_is_manifest(path);
}

static void name_packages(struct buf *out, const struct strv *added)
{
	buf_printf(out, "new dependenc%s: ", added->count == 1 ? "y" : "ies");
	for (size_t i = 0; i < added->count && i < PACKAGES_NAMED; i++)
		buf_printf(out, "%s%.*s", i ? ", " : "", PACKAGE_SHOWN, added->items[i]);
	if (added->count > PACKAGES_NAMED)
		buf_printf(out, " and %zu more", added->count - PACKAGES_NAMED);
}

void flag_inspect(json_t *counts, const char *path, const char *before, const struct buf *after)
{
	AUTO_STRV struct strv added = { 0 };
	AUTO_BUF struct buf words = { 0 };
	const char *text = buf_text(after);

	if (!dependencies_is_manifest(path) || strlen(text) < after->len ||
	    !dependencies_added(path, before, text, &added))
		return;
	if (added.count)
		name_packages(&words, &added);
	js_set_text(counts, "dependencies", buf_text(&words));
	js_set_bool(counts, "inert", dependencies_only(path, before, text));
}

char *flag_of(const char *path, bool deleted, const json_t *counts)
{
	AUTO_FREE char *packages = js_bytes(json_object_get(counts, "dependencies"));
	AUTO_STRV struct strv flags = { 0 };

	if (!deleted && caution_host_runs(path) && !js_bool(counts, "inert"))
		strv_add(&flags, CAUTION_HOST_RUNS);
	if (packages && *packages)
		strv_add(&flags, packages);
	if (!deleted && !packages && !flags.count && dependencies_is_manifest(path))
		strv_add(&flags, "its dependencies cannot be read");
	if (caution_hides(path))
		strv_add(&flags, CAUTION_HIDES);
	if (js_bool(counts, "credential"))
		strv_add(&flags, CAUTION_CREDENTIAL);
	return flags.count ? strv_join(&flags, "; ") : NULL;
}

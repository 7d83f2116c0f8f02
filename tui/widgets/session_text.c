#include "tui/widgets/session_text.h"

#include <stdarg.h>
#include <stdio.h>

#include "tui/widgets/items.h"

PRINTF(1, 2) static struct units_text text_of(const char *fmt, ...)
{
	struct units_text out;
	va_list args;

	va_start(args, fmt);
	vsnprintf(out.text, sizeof out.text, fmt, args);
	va_end(args);
	return out;
}

struct units_text session_text_activity(const json_t *record)
{
	if (!js_is(record, "state", "ended"))
		return text_of("%s", js_str(record, "activity", "running"));
	if (json_object_get(record, "hibernated"))
		return text_of("hibernated");
	if (!json_object_get(record, "status"))
		return text_of("done (lost)");
	return number_of(record, "status") ? text_of("done (%lld)", number_of(record, "status"))
					   : text_of("done");
}

struct units_text session_text_changes(const json_t *record)
{
	const json_t *changes = json_object_get(record, "changes");
	long long files = number_of(changes, "files");

	if (!files)
		return text_of("%s", json_is_object(changes) ? "none" : "");
	return text_of("%lld file%s +%lld -%lld", files, units_plural(files),
		       number_of(changes, "added"), number_of(changes, "removed"));
}

struct units_text session_text_tokens(const json_t *record)
{
	const json_t *tokens = json_object_get(record, "tokens");
	double sum = (double)number_of(tokens, "input") + (double)number_of(tokens, "output");

	if (!json_is_object(tokens))
		return (struct units_text){ "" };
	if (sum < 1000)
		return text_of("%.0f", sum);
	return sum < 999950 ? text_of("%.1fk", sum / 1e3) : text_of("%.1fM", sum / 1e6);
}

struct units_text session_text_check(const json_t *record)
{
	const json_t *check = json_object_get(record, "check");

	return text_of("%s%s", js_str(check, "result", ""),
		       js_bool(check, "stale") ? ", stale" : "");
}

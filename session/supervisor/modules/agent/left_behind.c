/* Tells the user what was put in a session's home that the next session will not have. */
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

#include "base/listing.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/supervisor/modules/agent/private.h"

enum { ENTRIES_MAX = 256, NAMED_MAX = 4 };

/* A program's folder, a start-up file or a file in plain sight. The rest is programs' scratch. */
static bool matters(const char *name, const struct stat *st)
{
	return S_ISDIR(st->st_mode) ||
	       ((S_ISREG(st->st_mode) || S_ISLNK(st->st_mode)) &&
		fnmatch("@([!.]*|*rc|*profile|.zshenv|.bash_*|*.conf)", name, FNM_EXTMATCH) == 0);
}

/* Each is "STAMP PATH". A folder's time changes with any use, so it has none. */
static void list(const char *home, struct strv *out)
{
	static const char *const common[] = { ".config", ".local/bin", ".cargo/bin", "go/bin" };
	AUTO_FREE char *config = xasprintf("%s/.config", home);
	AUTO_STRV struct strv paths = { 0 };
	struct stat st;

	listing_add(home, DT_UNKNOWN, ENTRIES_MAX, &paths);
	for (size_t i = 0; i < COUNT(common); i++) {
		AUTO_FREE char *path = xasprintf("%s/%s", home, common[i]);
		AUTO_FREE char *real = realpath(path, NULL);

		if (real && strcmp(real, path) == 0)
			listing_add(path, DT_UNKNOWN, ENTRIES_MAX, &paths);
	}
	strv_sort(&paths);
	for (size_t i = 0; i < paths.count; i++) {
		const char *path = paths.items[i];

		if (strcmp(path, config) == 0 || lstat(path, &st) < 0 ||
		    !matters(paths_last(path), &st))
			continue;
		if (S_ISDIR(st.st_mode))
			st.st_mtim = (struct timespec){ 0 };
		strv_addf(out, "%jd.%ld ~%s", (intmax_t)st.st_mtim.tv_sec, st.st_mtim.tv_nsec,
			  path + strlen(home));
	}
}

static const char *home_to_watch(const struct session *s)
{
	return !s->headless && home_starts_from_project(s->settings) ? home_source(&s->plan) : NULL;
}

void left_behind_watch(struct session *s)
{
	if (home_to_watch(s))
		list(home_to_watch(s), &s->setup->home_at_start);
}

void left_behind_say(struct session *s, json_t *summary, const char *sentence)
{
	AUTO_FREE char *shown = text_escaped(sentence);

	session_notice(s, "%s", shown);
	if (summary && !json_object_get(summary, "unkept"))
		json_object_set_new(summary, "unkept", json_array());
	json_array_append_new(json_object_get(summary, "unkept"), js_text(shown));
}

void left_behind_report(struct session *s, json_t *summary)
{
	AUTO_STRV struct strv now = { 0 }, made = { 0 };

	if (!home_to_watch(s) || !s->setup->home_at_start.count)
		return;
	list(home_to_watch(s), &now);
	for (size_t i = 0; i < now.count && made.count <= NAMED_MAX; i++)
		if (!strv_has(&s->setup->home_at_start, now.items[i]))
			strv_add(&made, made.count < NAMED_MAX ? strchr(now.items[i], '~') : "...");

	AUTO_FREE char *names = strv_join(&made, ", ");
	AUTO_FREE char *sentence = xasprintf(
		"later sessions do not get the changes to %s; --keep-home makes such changes last",
		names);

	if (made.count)
		left_behind_say(s, summary, sentence);
}

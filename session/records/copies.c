#include "session/records/copies.h"

#include <unistd.h>

#include "base/dir.h"
#include "base/mem.h"
#include "base/text.h"

static char *unsaved_in(const char *own, bool *resumable)
{
	AUTO_FREE char *journal = xasprintf("%s/" COPIES_JOURNAL, own);
	AUTO_STRV struct strv names = { 0 };

	*resumable = access(journal, F_OK) == 0;
	if (*resumable)
		return xasprintf("%s/" COPIES_FILES, own);
	dir_list_path(own, &names);
	for (size_t i = 0; i < names.count; i++)
		if (text_starts(names.items[i], COPIES_UNSAVED))
			return xasprintf("%s/%s", own, names.items[i]);
	return NULL;
}

char *copies_unsaved(const char *session, bool *resumable)
{
	AUTO_FREE char *copies = xasprintf("%s/" COPIES_FOLDER, session);
	AUTO_STRV struct strv trees = { 0 };
	char *found = NULL;

	dir_list_path(copies, &trees);
	for (size_t i = 0; !found && i < trees.count; i++) {
		AUTO_FREE char *own = xasprintf("%s/%s", copies, trees.items[i]);

		if (!text_ends(own, COPIES_READ_ONLY))
			found = unsaved_in(own, resumable);
	}
	return found;
}

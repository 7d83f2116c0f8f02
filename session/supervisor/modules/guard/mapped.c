#include "session/supervisor/modules/guard/mapped.h"

#include <stdio.h>
#include <string.h>

#include "base/mem.h"
#include "base/paths_below.h"

enum { MAPPED_MAX = 4096 };

/* The kernel writes a newline in a name as \012, and nothing else specially. */
static void restore_newlines(char *path)
{
	for (char *at = path; (at = strstr(at, "\\012")); at++) {
		*at = '\n';
		memmove(at + 1, at + 4, strlen(at + 4) + 1);
	}
}

void mapped_add(const char *root, long long pid, bool writable, struct strv *out)
{
	AUTO_FREE char *name = xasprintf("/proc/%lld/maps", pid), *line = NULL;
	FILE *maps = fopen(name, "re");
	size_t room = 0;

	while (maps && getline(&line, &room, maps) > 0 && out->count < MAPPED_MAX) {
		const char *mode = strchr(line, ' ');
		char *path = strchr(line, '/');

		/* One that is read-only now may have been writable a moment ago. */
		if (!mode || !path || path - mode < 5 || mode[4] != 's' ||
		    (writable && mode[2] != 'w'))
			continue;
		path[strcspn(path, "\n")] = '\0';
		restore_newlines(path);
		if (paths_below(path, root) && !strv_has(out, paths_below(path, root)))
			strv_add(out, paths_below(path, root));
	}
	if (maps)
		fclose(maps);
}

void mapped_add_inside(struct session *s, const char *root, bool writable, struct strv *out)
{
	AUTO_PIDS struct pids pids = { 0 };

	if (s->box)
		sandbox_processes(s->box, &pids);
	for (size_t i = 0; i < pids.count; i++)
		mapped_add(root, pids.items[i], writable, out);
}

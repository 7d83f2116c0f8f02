#include "session/hostgit/hostgit_links.h"

#include <fcntl.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"

enum { OBJECT_FOLDERS = 256 };

static int check_all(const char *top, const struct strv *paths, struct err *e)
{
	AUTO_FD int dir = open(top, O_PATH | O_DIRECTORY | O_CLOEXEC);

	for (size_t i = 0; i < paths->count; i++) {
		AUTO_FD int fd = file_open_beneath(dir, paths->items[i], O_RDONLY, 0);

		if (fd < 0 && (errno == ELOOP || errno == EXDEV))
			return err_set(e, 0,
				       "git would write through a link at %s/%s; look at that "
				       "link, and remove it",
				       top, paths->items[i]);
	}
	return 0;
}

int hostgit_links_check(const struct hostgit *g, const char *branch, struct err *e)
{
	AUTO_STRV struct strv own = { 0 }, common = { 0 };

	strv_split(&own, "index HEAD COMMIT_EDITMSG logs/HEAD reftable/tables.list", " ");
	strv_split(&common, "reftable/tables.list objects/pack", " ");
	for (int i = 0; i < OBJECT_FOLDERS; i++)
		strv_addf(&common, "objects/%02x", i);
	if (branch) {
		strv_add(&common, branch);
		strv_addf(&common, "logs/%s", branch);
	}
	return check_all(g->git_dir, &own, e) < 0 ? -1 : check_all(g->common_dir, &common, e);
}

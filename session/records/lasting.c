#include "session/records/lasting.h"

#include <fcntl.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/flush.h"
#include "base/text.h"

#define MARK "flushed"

static bool has_begun(int dir)
{
	return faccessat(dir, MARK, F_OK, 0) == 0;
}

int lasting_begin(int dir, struct err *e)
{
	AUTO_STRV struct strv names = { 0 };
	AUTO_DICT struct dict records = { 0 };

	if (has_begun(dir))
		return 0;
	AUTO_FD int own = dir_open_beneath(dir, "");
	AUTO_FD int above = openat(dir, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (own < 0 || above < 0 || dir_list(own, &names) < 0)
		return err_set(e, errno, "list the session's records");
	for (size_t i = 0; i < names.count; i++)
		if (text_ends(names.items[i], ".json"))
			flush_add(&records, names.items[i]);
	AUTO_FD int mark = openat(dir, MARK, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	if (mark < 0 || flush_paths(dir, &records, e) < 0 || fsync(above) < 0) {
		err_set(e, errno, "flush the session's records to the disk");
		unlinkat(dir, MARK, 0);
		return -1;
	}
	return 0;
}

int lasting_save(int dir, const char *name, const json_t *object, struct err *e)
{
	return js_save(dir, name, object, has_begun(dir), e);
}

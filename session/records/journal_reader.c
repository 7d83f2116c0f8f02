#include "session/records/journal_reader.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/fd.h"
#include "base/mem.h"

static int check_version(const json_t *entry, struct err *e)
{
	if (js_is(entry, "type", "start") && js_int(entry, "version", 0) > JOURNAL_VERSION)
		return err_set(
			e, 0, "a newer bellglass wrote this session's journal; upgrade to open it");
	return 0;
}

int journal_read_fd(int fd, bool (*each)(void *arg, json_t *entry), void *arg, struct err *e)
{
	FILE *file = fdopen(fd, "r");
	AUTO_FREE char *line = NULL;
	size_t room = 0;
	ssize_t len;
	int result = 0;

	if (!file) {
		fd_drop(&fd);
		return err_set(e, errno, "read the journal");
	}
	while ((len = getline(&line, &room, file)) > 0) {
		AUTO_JSON json_t *entry = json_loadb(line, (size_t)len, JSON_ALLOW_NUL, NULL);

		if (json_is_object(entry) &&
		    ((result = check_version(entry, e)) < 0 || !each(arg, entry)))
			break;
	}
	fclose(file);
	return result;
}

int journal_read(int dir, bool (*each)(void *arg, json_t *entry), void *arg, struct err *e)
{
	int fd = openat(dir, JOURNAL_FILE, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? err_set(e, errno, "open the journal") : journal_read_fd(fd, each, arg, e);
}

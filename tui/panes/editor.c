#include "tui/panes/editor.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/paths.h"
#include "tui/core/topics.h"
#include "tui/panes/shared_file.h"

/* The editor runs on the host, so a link of the agent's must not choose what it opens. */
static char *plain_file(const char *folder, const char *path, struct err *e)
{
	AUTO_FD int dir = folder ? open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
	AUTO_FD int fd = dir < 0 ? -1 : file_open_beneath(dir, path, O_RDONLY, 0);
	struct stat st;

	if (fd < 0 && errno != ELOOP) {
		err_set(e, errno, "cannot edit %s", path);
		return NULL;
	}
	if (fd < 0 || fstat(fd, &st) < 0 || !S_ISREG(st.st_mode)) {
		err_set(e, 0, "cannot edit %s: it is a link, or no plain file", path);
		return NULL;
	}
	return xasprintf("%s/%s", folder, path);
}

static const char *editor(void)
{
	const char *visual = getenv("VISUAL"), *plain = getenv("EDITOR");

	return visual && *visual ? visual : plain && *plain ? plain : "vi";
}

static bool takes_line_number(const char *command)
{
	static const char *const known[] = { "vi",          "vim",   "nvim", "nano", "emacs",
					     "emacsclient", "micro", "kak",  "joe",  "mg" };
	AUTO_FREE char *program = xstrndup(command, strcspn(command, " "));

	for (size_t i = 0; i < COUNT(known); i++)
		if (strcmp(paths_last(program), known[i]) == 0)
			return true;
	return false;
}

static int run_editor(const struct editing *what, char *file, struct err *e)
{
	AUTO_BUF struct buf script = { 0 };
	AUTO_STRV struct strv env = { 0 };

	topics_environment_of(what->session, &env);
	buf_puts(&script, editor());
	if (what->line && takes_line_number(editor()))
		buf_printf(&script, " +%d", what->line);
	buf_puts(&script, " \"$1\"");

	int status =
		what->run(what->arg, "/bin/sh",
			  (char *[]){ "sh", "-c", script.data, "sh", file, NULL }, env.items, e);

	return status > 0
		       ? err_set(e, 0, "%s ended with status %d; check $EDITOR", editor(), status)
		       : status;
}

static int edit_shared(const struct editing *what, const char *upper, struct err *e)
{
	AUTO_SHARED_FILE struct shared_file file = SHARED_FILE_NONE;

	if (shared_file_copy_out(&file, upper, what->path, e) < 0)
		return -1;
	int status = run_editor(what, file.copy, e);

	return shared_file_write_back(&file, e) < 0 ? -1 : status;
}

int editor_open(const struct editing *what, struct err *e)
{
	const json_t *view = json_object_get(what->changes, "view");
	AUTO_FREE char *folder =
		js_bytes(view ? view : json_object_get(what->session, "workspace"));

	if (js_bool(what->changes, "shared"))
		return edit_shared(what, folder, e);
	AUTO_FREE char *file = plain_file(folder, what->path, e);

	return file ? run_editor(what, file, e) : -1;
}

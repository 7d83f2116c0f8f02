#include "tui/cli/cmd_workspace.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"

static int copy(int fd, struct err *e)
{
	char chunk[65536];
	ssize_t got;

	while ((got = fd_read_full(fd, chunk, sizeof chunk)) > 0)
		if (fd_write_all(STDOUT_FILENO, chunk, (size_t)got) < 0)
			return errno == EPIPE ? 0 : err_set(e, errno, "write the patch");
	return got < 0 ? err_set(e, errno, "read the patch") : 0;
}

/* Every line of a hunk starts with a mark, so none can pass for a heading. */
static const char *colour_of(const char *line, bool *in_hunk)
{
	if (*line == '#' || text_starts(line, "diff ") || text_starts(line, "@@"))
		*in_hunk = *line == '@';
	if (!*in_hunk)
		return "1";
	return *line == '@' ? "36" : *line == '+' ? "32" : *line == '-' ? "31" : "0";
}

/* Escaped, not dropped: a reviewer needs to see a carriage return that would hide a line. */
static void add_escaped(struct buf *out, const char *line, size_t length)
{
	for (const char *tab; (tab = memchr(line, '\t', length)); line = tab + 1) {
		text_escape(out, line, (size_t)(tab - line));
		buf_putc(out, '\t');
		length -= (size_t)(tab - line) + 1;
	}
	text_escape(out, line, length);
}

static int show(FILE *patch, const char *margin, struct err *e)
{
	const char *plain = getenv("NO_COLOR");
	bool coloured = (!plain || !*plain) && isatty(STDOUT_FILENO), in_hunk = false;
	AUTO_BUF struct buf out = { 0 };
	AUTO_FREE char *line = NULL;
	size_t room = 0;

	for (ssize_t length; (length = getline(&line, &room, patch)) > 0;) {
		buf_resize(&out, 0);
		buf_puts(&out, margin);
		if (coloured)
			buf_printf(&out, "\033[%sm", colour_of(line, &in_hunk));
		add_escaped(&out, line, (size_t)length - (line[length - 1] == '\n'));
		buf_puts(&out, coloured ? "\033[m\n" : "\n");
		if (fd_write_all(STDOUT_FILENO, out.data, out.len) < 0)
			return err_set(e, errno, "write the patch");
	}
	return ferror(patch) ? err_set(e, errno, "read the patch") : 0;
}

/* Closes `patch`, which is NULL if it could not be opened. */
static int show_and_close(FILE *patch, const char *margin, struct err *e)
{
	if (!patch)
		return err_set(e, errno, "read the patch");
	fflush(stdout);
	int result = show(patch, margin, e);

	fclose(patch);
	return result;
}

int workspace_print_patch(int fd, struct err *e)
{
	if (!isatty(STDOUT_FILENO))
		return copy(fd, e);
	return show_and_close(fdopen(fcntl(fd, F_DUPFD_CLOEXEC, 3), "r"), "", e);
}

int workspace_print_held(const json_t *request, struct err *e)
{
	AUTO_FREE char *diff = js_bytes(json_object_get(request, "diff"));

	return diff && *diff ? show_and_close(fmemopen(diff, strlen(diff), "r"), "    ", e) : 0;
}

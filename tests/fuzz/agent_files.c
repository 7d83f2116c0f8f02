/* Small formats that an agent can write. The first byte says which the rest is. */
#include <stdint.h>
#include <sys/mman.h>

#include "backends/guest/vm/layer_archive.c" /* NOLINT: only the guest init has it. */
#include "base/file.h"
#include "base/jsonc.h"
#include "session/filesync/sqlite.h"
#include "session/guard/holds/line_diff.h"
#include "session/policy/question.h"
#include "session/screen/glance.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int file_of(const char *start, const struct buf *rest)
{
	int fd = memfd_create("input", MFD_CLOEXEC);

	if (fd_write_all(fd, start, strlen(start)) < 0 ||
	    fd_write_all(fd, rest->data, rest->len) < 0)
		abort();
	return fd;
}

static void as_sqlite_log(struct buf *input)
{
	AUTO_FD int log = file_of("", input), database = memfd_create("database", MFD_CLOEXEC);

	sqlite_play_log(log, database);
	sqlite_roll_back(log, database);
}

/* Nothing may appear beside the layer. */
static void as_layer(struct buf *input)
{
	char top[] = "/dev/shm/bg-layer-XXXXXX";
	AUTO_FD int archive = file_of(LAYER_ARCHIVE_MAGIC, input);
	AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", archive);
	AUTO_FREE char *upper = mkdtemp(top) ? xasprintf("%s/upper", top) : NULL;
	struct err e = { 0 };

	if (!upper || mkdir(upper, 0700) < 0)
		abort();
	layer_archive_unpack(path, upper, &e);
	if (file_remove_tree(AT_FDCWD, upper, &e) < 0 || rmdir(top) < 0)
		abort();
}

/* What is JSON already means the same. */
static void as_json_with_comments(struct buf *input)
{
	AUTO_JSON json_t *plain = json_loadb(input->data, input->len, 0, NULL);
	AUTO_JSON json_t *parsed = jsonc_parse("input", input, &(struct err){ 0 });

	if (plain && parsed && !json_equal(plain, parsed))
		abort();
}

static void as_two_versions(struct buf *input)
{
	AUTO_BUF struct buf old = { 0 }, now = { 0 }, hunks = { 0 };

	buf_add(&old, input->data, input->len / 2);
	buf_add(&now, input->data + old.len, input->len - old.len);
	if (line_diff(&old, &old, &hunks) && hunks.len)
		abort();
	line_diff(&old, &now, &hunks);
}

static void as_screens(struct buf *input)
{
	char *now = input->data;
	const char *typed = strsep(&now, "\f"), *before = now ? strsep(&now, "\f") : "";

	question_at_cursor(typed);
	question_in_menu(before);
	glance_last_word(typed);
	glance_same_words(typed, before);
	glance_shows(typed, before, now ? now : "");
	glance_grew_a_line(typed, before, now ? now : "");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_BUF struct buf input = { 0 };

	if (size < 2)
		return 0;
	buf_add(&input, data + 1, size - 1);
	(data[0] == 'Q'   ? as_sqlite_log
	 : data[0] == 'L' ? as_layer
	 : data[0] == 'J' ? as_json_with_comments
	 : data[0] == 'D' ? as_two_versions
			  : as_screens)(&input);
	return 0;
}

#include "session/filesync/guard_rules.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/paths.h"

static struct guard *guard_of(void *arg)
{
	return ((struct guarded_rules *)arg)->guard;
}

static bool hides(void *arg, const char *path)
{
	return guard_hides(guard_of(arg), path);
}

static void meet(void *arg, const char *path, unsigned char type)
{
	guard_meet(guard_of(arg), path, type);
}

static void opened(void *arg, const char *path)
{
	guard_opened(guard_of(arg), path);
}

static ssize_t read_file(void *arg, const char *path, int fd, void *bytes, size_t size, off_t at)
{
	struct file_ref file = { .path = path, .fd = fd };

	return fstat(fd, &file.st) < 0 ? -1 : guard_read(guard_of(arg), &file, bytes, size, at);
}

static bool plain(void *arg, const char *path, int fd)
{
	struct file_ref file = { .path = path, .fd = fd };

	return fstat(fd, &file.st) == 0 && guard_writing(guard_of(arg), &file) == WRITING_DIRECT;
}

static int describe(struct replica_name name, struct file_ref *out)
{
	*out = (struct file_ref){ .path = name.path, .fd = -1 };
	if (!name.path || fstatat(name.dir, paths_last(name.path), &out->st,
				  AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) == 0)
		return 0;
	return errno == ENOENT ? 0 : -1;
}

static int begin(void *arg, struct replica_change *wanted)
{
	static const enum change_kind kinds[] = {
		[ACT_WRITE] = CHANGE_REPLACE,   [ACT_MODE] = CHANGE_MODE,
		[ACT_TIMES] = CHANGE_METADATA,  [ACT_MKDIR] = CHANGE_MKDIR,
		[ACT_SYMLINK] = CHANGE_SYMLINK, [ACT_LINK] = CHANGE_LINK,
		[ACT_RENAME] = CHANGE_RENAME,   [ACT_REMOVE] = CHANGE_REMOVE,
	};
	struct guarded_rules *g = arg;
	struct file_change *change = &g->change;

	*change = (struct file_change){
		.kind = kinds[wanted->act],
		.mode = wanted->mode,
		.size = wanted->text ? (off_t)strlen(wanted->text) : wanted->size,
		.bytes = wanted->text,
		.content = wanted->act == ACT_WRITE ? wanted->content : -1,
	};
	if (describe(wanted->at, &change->at) < 0 || describe(wanted->from, &change->from) < 0)
		return errno;
	int verdict = guard_begin(g->guard, change);

	if (verdict != GUARD_GO)
		return verdict == GUARD_WAIT ? REPLICA_WAIT : verdict;
	if (change->merged) {
		wanted->merged = buf_text(&change->real);
		wanted->merged_size = change->real.len;
	}
	return REPLICA_GO;
}

static void end(void *arg, int error)
{
	struct guarded_rules *g = arg;

	guard_end(g->guard, &g->change, error);
}

const struct replica_rules rules_of_guard = { hides, meet, opened, read_file, plain, begin, end };

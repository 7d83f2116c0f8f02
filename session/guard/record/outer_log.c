#include "session/guard/record/outer_log.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/file.h"
#include "session/guard/record/log.h"

#define INODE "inode"

static int put_number(int dir, const char *name, uint64_t number)
{
	char text[24];

	snprintf(text, sizeof text, "%" PRIu64, number);
	unlinkat(dir, name, 0);
	return symlinkat(text, dir, name);
}

static bool get_number(int dir, const char *name, uint64_t *out)
{
	char text[24] = "";
	bool found = readlinkat(dir, name, text, sizeof text - 1) > 0;

	*out = strtoull(text, NULL, 10);
	return found;
}

static struct log_name epoch_name(int64_t epoch)
{
	struct log_name name;

	snprintf(name.text, sizeof name.text, "at-%" PRId64, epoch);
	return name;
}

int outer_log_open(int log, int repository)
{
	AUTO_FD int dir = dir_open_beneath(log, OUTER_LOG_DIRECTORY);
	struct stat st;
	uint64_t inode;

	return dir >= 0 && fstat(repository, &st) == 0 && get_number(dir, INODE, &inode) &&
			       inode == st.st_ino
		       ? fd_take(&dir)
		       : -1;
}

int outer_log_make(int log, const char *repository, struct err *e)
{
	AUTO_FD int git = open(repository, O_PATH | O_DIRECTORY | O_CLOEXEC);
	AUTO_FD int dir = outer_log_open(log, git);
	struct stat st;

	if (dir >= 0)
		return 0;
	if (git < 0 || fstat(git, &st) < 0)
		return err_set(e, errno, "open %s", repository);
	if (file_remove_tree(log, OUTER_LOG_DIRECTORY, e) < 0 ||
	    file_make_dirs(log, OUTER_LOG_DIRECTORY, 0700, e) < 0)
		return -1;
	return put_number(log, OUTER_LOG_DIRECTORY "/" INODE, st.st_ino) < 0
		       ? err_set(e, errno, "begin the repository's change log")
		       : 0;
}

static int64_t take_both(int log, int64_t floor, int64_t (*take)(int dir, int64_t floor))
{
	int64_t epoch = take(log, floor);
	AUTO_FD int dir = epoch < 0 ? -1 : dir_open_beneath(log, OUTER_LOG_DIRECTORY);
	int64_t own = dir < 0 ? 0 : take(dir, 0);

	if (own < 0 || (dir >= 0 && put_number(dir, epoch_name(epoch).text, (uint64_t)own) < 0))
		return -1;
	return epoch;
}

int64_t outer_log_take_epoch(int log, int64_t floor)
{
	return take_both(log, floor, log_take_number);
}

int64_t outer_log_mend_counters(int log, int64_t floor)
{
	return take_both(log, floor, log_mend_counter);
}

int64_t outer_log_epoch(int dir, int64_t epoch)
{
	uint64_t own;

	return get_number(dir, epoch_name(epoch).text, &own) || !epoch ? (int64_t)(own & INT64_MAX)
								       : -1;
}

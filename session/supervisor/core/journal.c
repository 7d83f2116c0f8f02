#include "session/supervisor/core/journal.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"
#include "session/records/journal_reader.h"
#include "session/records/sealed_command.h"
#include "session/supervisor/core/control.h"

enum { SIZE_LIMIT = 1 << 30, WRITERS_MAX = 64 };

struct journal {
	int fd;
	int64_t seq; /* The highest that is known. */
	off_t size;  /* How much is known. An ended session's can have several writers. */
	bool failing;
};

static bool first_only(UNUSED void *arg, UNUSED json_t *entry)
{
	return false;
}

int journal_open(struct session *s, struct err *e)
{
	AUTO_FD int fd =
		openat(s->dir, JOURNAL_FILE, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0600);

	if (fd < 0)
		return err_set(e, errno, "open %s/" JOURNAL_FILE, s->path);
	if (journal_read(s->dir, first_only, NULL, e) < 0)
		return -1;
	s->journal = xcalloc(1, sizeof *s->journal);
	s->journal->fd = fd_take(&fd);
	return 0;
}

void journal_close(struct session *s)
{
	if (s->journal)
		close(s->journal->fd);
	free(mem_take(&s->journal));
}

static bool note_seq(void *arg, json_t *entry)
{
	struct journal *j = arg;

	j->seq = MAX(j->seq, js_int(entry, "seq", 0));
	return true;
}

/* Learns what other processes have written. Returns false if the last line has no end. */
static bool catch_up(struct journal *j)
{
	off_t size = lseek(j->fd, 0, SEEK_END);
	char last;

	if (size <= 0 || size == j->size)
		return true;
	lseek(j->fd, j->size, SEEK_SET);
	journal_read_fd(fcntl(j->fd, F_DUPFD_CLOEXEC, 3), note_seq, j, &(struct err){ 0 });
	if (pread(j->fd, &last, 1, size - 1) == 1 && last != '\n')
		return false;
	j->size = size;
	return true;
}

/*
 * A writer claims seq N by locking byte N until its entry is written. A number that is claimed is
 * passed over, so nobody waits for a writer that was stopped.
 */
static int64_t claim_seq(const struct journal *j)
{
	for (int64_t seq = j->seq + 1; seq <= j->seq + WRITERS_MAX; seq++) {
		struct flock byte = { .l_type = F_WRLCK, .l_start = seq, .l_len = 1 };

		if (fcntl(j->fd, F_OFD_SETLK, &byte) == 0)
			return seq;
	}
	return j->seq + 1; /* The filesystem has no locks. */
}

/* Returns 0, or an errno value. */
static int append(struct journal *j, json_t *entry)
{
	AUTO_BUF struct buf line = { 0 };
	int failure = 0;
	int64_t seq;
	bool whole;

	/* The number may have been used before it was claimed. */
	do {
		seq = claim_seq(j);
		whole = catch_up(j);
	} while (j->seq >= seq);
	j->seq = seq;
	js_set_int(entry, "seq", seq);
	buf_puts(&line, whole ? "" : "\n");
	js_line(&line, entry);
	if (j->size >= SIZE_LIMIT && !js_is(entry, "type", "exit"))
		failure = EFBIG;
	else if (fd_write_all(j->fd, line.data, line.len) < 0)
		failure = errno;
	else if (lseek(j->fd, 0, SEEK_CUR) == j->size + (off_t)line.len)
		j->size += (off_t)line.len;
	fcntl(j->fd, F_OFD_SETLK, &(struct flock){ .l_type = F_UNLCK });
	return failure;
}

void journal_add(struct session *s, const char *type, json_t *fields)
{
	AUTO_JSON json_t *given = fields;
	AUTO_JSON json_t *entry = json_pack("{si ss ss}", "seq", 0, "time",
					    clock_stamp(clock_wall_ms()).text, "type", type);

	if (!s->journal)
		return;
	json_object_update_missing(entry, given);
	json_t *blanked = command_blank(json_object_get(entry, "command"));
	if (blanked)
		json_object_set_new(entry, "command", blanked);
	int failure = append(s->journal, entry);
	bool news = failure && !s->journal->failing;
	s->journal->failing = failure != 0;
	control_event(s, "journal", entry);
	FOREACH_MODULE (module, s)
		if (module->journalled)
			module->journalled(s, entry);
	if (news)
		session_notice(s, "the journal is losing entries: %s", strerror(failure));
}

#include "session/supervisor/core/journal.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"
#include "session/records/journal_reader.h"
#include "session/supervisor/core/control.h"

enum { SIZE_LIMIT = 1 << 30, LOCK_MS = 100 };

struct journal {
	int fd;
	int64_t seq; /* The last entry's. */
	off_t size;  /* As this process left it. An ended session's can have several writers. */
	bool failing, contended;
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

static bool note_seq(void *journal, json_t *entry)
{
	((struct journal *)journal)->seq = js_int(entry, "seq", 0);
	return true;
}

/* Learns what other processes have written, and ends a line that one of them left open. */
static void catch_up(struct journal *j, struct buf *line)
{
	off_t size = lseek(j->fd, 0, SEEK_END);
	char last;

	if (size <= 0 || size == j->size)
		return;
	lseek(j->fd, j->size, SEEK_SET);
	journal_read_fd(fcntl(j->fd, F_DUPFD_CLOEXEC, 3), note_seq, j, &(struct err){ 0 });
	if (pread(j->fd, &last, 1, size - 1) == 1 && last != '\n')
		buf_putc(line, '\n');
	j->size = size;
}

/*
 * Another writer holds the lock for one write, unless it was stopped just then. Going on without
 * the lock loses no entry, though two may get the same seq.
 */
static void lock_briefly(struct journal *j)
{
	int64_t deadline = clock_ms() + (j->contended ? 0 : LOCK_MS);

	while ((j->contended = flock(j->fd, LOCK_EX | LOCK_NB) < 0) && clock_left(deadline))
		poll(NULL, 0, 1);
}

/* Returns 0, or an errno value. */
static int append(struct journal *j, json_t *entry)
{
	AUTO_BUF struct buf line = { 0 };
	int failure = 0;

	lock_briefly(j);
	catch_up(j, &line);
	js_set_int(entry, "seq", ++j->seq);
	js_line(&line, entry);
	if (j->size >= SIZE_LIMIT && !js_is(entry, "type", "exit"))
		failure = EFBIG;
	else if (fd_write_all(j->fd, line.data, line.len) < 0)
		failure = errno;
	else
		j->size += (off_t)line.len;
	flock(j->fd, LOCK_UN);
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

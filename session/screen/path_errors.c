/* Tells the supervisor of the paths that error messages on the screen say are missing or read-only.
 */
#include <string.h>
#include <sys/param.h>

#include "base/mem.h"
#include "base/timer.h"
#include "session/policy/mentions.h"
#include "session/screen/extract.h"
#include "session/screen/private.h"

enum { LOOK_MS = 100, ROWS_MAX = 200 };

void path_errors_report(struct screen *s)
{
	AUTO_STRV struct strv missing = { 0 }, read_only = { 0 };
	AUTO_BUF struct buf text = { 0 };

	if (!s->error_seen)
		return;
	int64_t end = scrollback_end(&s->em->history) + s->em->rows;
	int64_t from = MAX(s->em->history.first, MIN(s->error_row, end - s->em->rows));

	s->error_seen = false;
	extract_text(s->em, (struct position){ from, 0 },
		     (struct position){ MIN(end, from + s->em->rows + ROWS_MAX), 0 }, &text);
	mentions_in_errors(MENTIONS_MISSING, buf_text(&text), &missing);
	mentions_in_errors(MENTIONS_READ_ONLY, buf_text(&text), &read_only);
	if (missing.count + read_only.count && !channel_backlog(s->supervisor))
		channel_send(s->supervisor, MESSAGE(screen_errors, missing, read_only));
}

static void on_look(UNUSED int fd, UNUSED short what, void *s)
{
	path_errors_report(s);
}

/* The words are read from the cells, where escape sequences and wrapping no longer split them. */
void path_errors_note(struct screen *s, const char *bytes, size_t size)
{
	struct timeval wait = clock_timeval(LOOK_MS);

	if (s->error_seen || (!mentions_error(MENTIONS_MISSING, bytes, size) &&
			      !mentions_error(MENTIONS_READ_ONLY, bytes, size)))
		return;
	s->error_seen = true;
	s->error_row = scrollback_end(&s->em->history);
	event_base_once(s->loop, -1, EV_TIMEOUT, on_look, s, &wait);
}

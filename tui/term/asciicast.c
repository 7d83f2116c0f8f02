#include "tui/term/asciicast.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/js.h"
#include "base/mem.h"

struct recording {
	int fd;
	int64_t start;
	bool claimed;
	int rows, cols;
};

struct recording *asciicast_open(int fd, int64_t start)
{
	return xmemdup(&(struct recording){ .fd = fd, .start = start }, sizeof(struct recording));
}

void asciicast_close(struct recording *r)
{
	if (r)
		fd_drop(&r->fd);
	free(r);
}

bool asciicast_claim(struct recording *r)
{
	/* Clients share one open file, so the lock must be of the kind that a process holds. */
	if (r->claimed || fcntl(r->fd, F_SETLK, &(struct flock){ .l_type = F_WRLCK }) < 0)
		return false;
	r->claimed = true;
	return true;
}

static void add_event(const struct recording *r, char kind, const char *data, struct buf *out)
{
	long long ms = clock_ms() - r->start;
	AUTO_JSON json_t *text = js_text(data);
	AUTO_FREE char *quoted = json_dumps(text, JSON_ENCODE_ANY);

	buf_printf(out, "[%lld.%03lld, \"%c\", %s]\n", ms / 1000, ms % 1000, kind, quoted);
}

int asciicast_frame(struct recording *r, const struct buf *frame, int rows, int cols, struct err *e)
{
	AUTO_BUF struct buf out = { 0 };
	off_t size = lseek(r->fd, 0, SEEK_END);

	if (!r->claimed || !frame->len)
		return 0;
	if (size == 0) {
		AUTO_JSON json_t *header = json_pack(
			"{sisisisI}", "version", 2, "width", cols, "height", rows, "timestamp",
			(json_int_t)(clock_wall_ms() - (clock_ms() - r->start)) / 1000);

		js_line(&out, header);
	} else if (rows != r->rows || cols != r->cols) {
		AUTO_FREE char *now = xasprintf("%dx%d", cols, rows);

		add_event(r, 'r', now, &out);
	}
	r->rows = rows;
	r->cols = cols;
	add_event(r, 'o', frame->data, &out);
	if (fd_write_all(r->fd, out.data, out.len) == 0)
		return 0;
	err_set(e, errno, "write the recording");
	/* Half a line would spoil the whole file. */
	return ftruncate(r->fd, size) < 0 ? err_hint(e, "its last line is cut short") : -1;
}

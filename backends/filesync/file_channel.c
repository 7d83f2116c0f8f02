#include "backends/filesync/file_channel.h"

#include <poll.h>

#include "base/fd.h"

enum { HEAD_SIZE = 5, READ_SIZE = 128 << 10 };

void line_attach(struct line *line, int fd)
{
	fd_drop(&line->fd);
	buf_free(&line->in);
	buf_free(&line->out);
	line->taken = 0;
	line->fd = fd;
	if (fd >= 0)
		fd_nonblock(fd);
}

void line_send(struct line *line, enum line_type type, const struct buf *body)
{
	buf_putc(&line->out, (char)type);
	wire_field(&line->out, body ? body->data : NULL, body ? body->len : 0);
}

short line_events(const struct line *line)
{
	return line->out.len ? POLLIN | POLLOUT : POLLIN;
}

/* A peer that has gone is noticed by reading, after its last words. */
void line_write(struct line *line)
{
	size_t done = 0;

	for (ssize_t n = 1; n > 0 && done<line->out.len; done += n> 0 ? (size_t)n : 0)
		n = write(line->fd, line->out.data + done, line->out.len - done);
	if (done)
		buf_consume(&line->out, done);
}

int line_read(struct line *line)
{
	if (line->taken)
		buf_consume(&line->in, line->taken);
	line->taken = 0;
	/* A virtio port gives a page at a time. */
	for (size_t total = 0; total < READ_SIZE;) {
		ssize_t n = read(line->fd, buf_reserve(&line->in, READ_SIZE), READ_SIZE);

		if (n <= 0)
			return total || (n < 0 && (errno == EAGAIN || errno == EINTR)) ? 0 : -1;
		buf_resize(&line->in, line->in.len + (size_t)n);
		total += (size_t)n;
	}
	return 0;
}

int line_next(struct line *line, enum line_type *type, struct reader *body)
{
	struct reader r = { .at = (const uint8_t *)buf_text(&line->in) + line->taken,
			    .left = line->in.len - line->taken };

	if (r.left < HEAD_SIZE)
		return 0;
	*type = reader_u8(&r);
	*body = (struct reader){ .left = reader_u32(&r) };
	if (*type < LINE_READY || *type > LINE_RETRY || body->left > LINE_BODY_MAX)
		return -1;
	body->at = reader_take(&r, body->left);
	if (r.bad)
		return 0;
	line->taken = line->in.len - r.left;
	return 1;
}

void line_long(struct buf *out, int64_t number)
{
	wire_number(out, (uint32_t)((uint64_t)number >> 32));
	wire_number(out, (uint32_t)number);
}

int64_t line_take_long(struct reader *r)
{
	return (int64_t)reader_number(r, 8);
}

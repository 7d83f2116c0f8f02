#include "session/inside/hostexec/messages.h"

#include <string.h>

#include "base/fd.h"
#include "base/reader.h"

size_t frame_size(const uint8_t *head)
{
	struct reader r = { .at = head, .left = FRAME_HEAD };

	reader_u8(&r);
	return reader_u16(&r);
}

bool frame_send(int sock, enum frame_type type, const void *body, size_t size)
{
	uint8_t bytes[FRAME_HEAD + FRAME_BODY_MAX] = { (uint8_t)type, (uint8_t)(size >> 8),
						       (uint8_t)size };

	if (size > FRAME_BODY_MAX)
		return false;
	memcpy(bytes + FRAME_HEAD, body, size);
	return fd_write_all(sock, bytes, FRAME_HEAD + size) == 0;
}

bool frame_receive(int sock, struct frame *frame)
{
	uint8_t head[FRAME_HEAD];

	if (fd_read_full(sock, head, sizeof head) != sizeof head)
		return false;
	frame->type = head[0];
	frame->size = frame_size(head);
	return frame->size <= FRAME_BODY_MAX &&
	       fd_read_full(sock, frame->body, frame->size) == (ssize_t)frame->size;
}

bool frame_forward(int fd, int sock, enum frame_type type)
{
	char chunk[FRAME_BODY_MAX];
	ssize_t n = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof chunk));

	return n > 0 && frame_send(sock, type, chunk, (size_t)n);
}

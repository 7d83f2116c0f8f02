/* What a hostile peer can send: frames, and the messages in them. */
#include <signal.h>

#include "base/fd.h"
#include "base/ipc/stream.h"
#include "base/mem.h"
#include "tests/unit/sample_message.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void on_sample(UNUSED void *arg, struct message *m)
{
	AUTO_BUF struct buf again = { 0 };

	message_encode(&again, &(struct message_fds){ 0 }, *m);
}

static void on_closed(UNUSED void *arg, UNUSED const struct err *why)
{
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct handler handlers[] = { { sample_layout, on_sample }, { 0 } };
	static const struct channel_owner owner = { .handlers = handlers, .closed = on_closed };
	AUTO_FD int peer = -1;
	int ours;

	message_free(message_decode(sample_layout(), (struct reader){ .at = data, .left = size },
				    &(struct message_fds){ 0 }));
	signal(SIGPIPE, SIG_IGN);
	if (size > 65536 || fd_pair(&peer, &ours) < 0)
		return 0;
	struct channel *c = channel_over(ours, dup(ours), &owner, NULL);

	fd_write_all(peer, data, size);
	while (channel_pump(c, 0) == 0)
		continue;
	stream_rejoin(c, (struct bytes){ data, size });
	channel_free(c);
	return 0;
}

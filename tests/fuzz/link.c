/* What a hostile guest can send: frames on its link, and the headers of a refused datagram. */
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>

#include "backends/link/file_identity.h"
#include "backends/net/refused.h"
#include "base/fd.h"
#include "base/mem.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void on_frame(UNUSED void *arg, struct frame *frame)
{
	wire_list_has(wire_take_list(&frame->body), frame->id);
	free(wire_take_text(&frame->body));
	file_identity_read(&frame->body);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct sockaddr_storage from, to;
	struct reader description = { .at = data, .left = size };
	AUTO_FD int guest = -1;
	int host;

	refused_parse(data, size, &from, &to);
	signal(SIGPIPE, SIG_IGN);
	if (size > 65536 || fd_pair(&guest, &host) < 0)
		return 0;
	struct link *link = link_new(host, dup(host), false, on_frame, NULL);

	fd_write_all(guest, data, size);
	while (fd_wait(link_fd(link), POLLIN, 0) > 0 && link_work(link) == 0)
		;
	link_rejoin(link, &description);
	link_free(link);
	return 0;
}

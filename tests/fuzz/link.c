/* What a hostile peer can send on a link, over two carriers in turn. */
#include <signal.h>

#include "base/fd.h"
#include "base/ipc/link_private.h"
#include "base/mem.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int on_accept(void *kept, const char *label)
{
	int ours;

	fd_drop(kept);
	return label[0] && fd_pair(&ours, kept) == 0 ? ours : -1;
}

/* The first byte is the position that the greeting names, or else says that there is none. */
static void converse(struct link *l, struct reader said)
{
	AUTO_BUF struct buf bytes = { 0 };
	AUTO_FD int peer = -1;
	uint8_t position = reader_u8(&said);
	int ours;

	if (fd_pair(&peer, &ours) < 0)
		return;
	buf_puts(&bytes, LINK_MAGIC);
	if (position != UINT8_MAX) {
		buf_number(&bytes, LINK_VERSION, 1);
		buf_number(&bytes, 2, 8);
		buf_number(&bytes, 0, 8);
		buf_number(&bytes, 60000, 4);
		buf_number(&bytes, position, 8);
	}
	buf_add(&bytes, said.at, said.left);
	link_carry(l, ours, -1);
	link_pump(l, 0);
	fd_write_all(peer, bytes.data, bytes.len);
	while (link_pump(l, 0) == 0)
		continue;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct link_owner owner = { .silence_ms = 60000, .accept = on_accept };
	AUTO_FD int accepted = -1;
	struct link *l = link_new(&owner, &accepted, &(struct err){ 0 });
	AUTO_FD int opened = link_connect(l, "ours");

	signal(SIGPIPE, SIG_IGN);
	fd_write_all(opened, "something to replay", 19);
	if (size <= 65536) {
		converse(l, (struct reader){ .at = data, .left = size / 2 });
		converse(l, (struct reader){ .at = data + size / 2, .left = size - size / 2 });
	}
	link_free(l);
	return 0;
}

/* The guest init, as each `kubectl exec` sends it into the pod. */
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/param.h>
#include <zlib.h>

#include "backends/rows/pod/driver/objects.h"
#include "backends/rows/pod/driver/private.h"
#include "backends/tunnel/host/messages.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"

enum { INIT_MAX = 12 << 20, GZIP_WRAPPER = 16, MEMORY_LEVEL = 8 };

/* What follows the last segment is for debuggers. */
static int read_init(struct buf *out, struct err *e)
{
	AUTO_FREE char *path = paths_program("bellglass-init", e);
	ElfW(Ehdr) head = { 0 };
	ElfW(Phdr) segment;
	size_t end = 0;

	if (!path || file_read(AT_FDCWD, path, INIT_MAX, out, e) < 0)
		return -1;
	memcpy(&head, buf_text(out), MIN(sizeof head, out->len));
	for (size_t i = 0, at = head.e_phoff; i < head.e_phnum && at + sizeof segment <= out->len;
	     i++, at += sizeof segment) {
		memcpy(&segment, out->data + at, sizeof segment);
		end = MAX(end, segment.p_offset + segment.p_filesz);
	}
	if (!end || end > out->len)
		return err_set(e, 0, "%s is damaged; install bellglass again", path);
	buf_resize(out, end);
	return 0;
}

static int gzip(const struct buf *in, struct buf *out, struct err *e)
{
	z_stream z = { .next_in = (uint8_t *)in->data, .avail_in = (uInt)in->len };
	bool done = deflateInit2(&z, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WRAPPER + MAX_WBITS,
				 MEMORY_LEVEL, Z_DEFAULT_STRATEGY) == Z_OK;

	z.avail_out = (uInt)deflateBound(&z, in->len);
	z.next_out = (uint8_t *)buf_reserve(out, z.avail_out);
	done = done && deflate(&z, Z_FINISH) == Z_STREAM_END;
	buf_resize(out, z.total_out);
	deflateEnd(&z);
	return done ? 0 : err_set(e, ENOMEM, "compress the guest init");
}

int upload_prepare(struct driver *d, bool gzipped, struct err *e)
{
	AUTO_BUF struct buf plain = { 0 }, packed = { 0 };
	const struct buf *sent = gzipped ? &packed : &plain;

	if (read_init(&plain, e) < 0 || (gzipped && gzip(&plain, &packed, e) < 0))
		return -1;
	if (d->to_tunnel)
		channel_send(d->to_tunnel, MESSAGE(tunnel_init, { sent->data, sent->len }));
	free(d->script);
	d->script = objects_join_script(sent->len, gzipped);
	d->gzipped = gzipped;
	return 0;
}

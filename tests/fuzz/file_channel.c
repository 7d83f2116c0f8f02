/* What a guest sends as files, applied to a temporary directory. */
#include <fcntl.h>
#include <string.h>

#include "backends/filesync/sync.h"
#include "base/file.h"
#include "base/mem.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void ignore(UNUSED void *arg, UNUSED enum sync_news what, UNUSED const char *path,
		   UNUSED int error)
{
}

/* Each message is a byte for its type, two for its length, and its members. */
static bool take_message(struct sync *s, struct reader *input)
{
	static const struct handler types[] = { SYNC_HANDLERS(NULL) };
	struct message m = { .layout = types[reader_u8(input) % COUNT(types)].layout() };

	m.body = message_decode(m.layout, reader_field(input, 2, SIZE_MAX),
				&(struct message_fds){ 0 });
	bool taken = m.body && sync_receive(s, &m) == 0;

	message_free(m.body);
	return taken;
}

static void apply(const char *dir, const uint8_t *data, size_t size)
{
	struct channel *closed = channel_new(-1, &(struct channel_owner){ 0 }, NULL);
	struct reader input = { .at = data, .left = size };
	struct machine_setup setup = { 0 };

	channel_close(closed);
	vm_mounts_add(&setup.mounts, VM_MOUNT_SHARED, "/w", dir);
	vm_mounts_add(&setup.mounts, VM_MOUNT_APART, "/w/h", NULL);
	struct sync *s =
		sync_new(&(struct sync_options){ true, &setup.mounts, closed, ignore, NULL, NULL });

	while (take_message(s, &input))
		continue;
	sync_free(s);
	channel_free(closed);
	setup_free(&setup);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char dir[] = "/dev/shm/bg-line-XXXXXX";
	struct err e;
	struct stat st;

	if (!mkdtemp(dir))
		abort();
	AUTO_FREE char *hidden = xasprintf("%s/h", dir);

	apply(dir, data, size);
	if (lstat(hidden, &st) == 0 || lstat(dir, &st) < 0 || !S_ISDIR(st.st_mode))
		abort();
	file_remove_tree(AT_FDCWD, dir, &e);
	return 0;
}

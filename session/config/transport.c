#include "session/config/transport.h"

#include <fcntl.h>
#include <strings.h>

#include "base/fd.h"

static int check_fuse(struct err *e)
{
	AUTO_FD int device = open("/dev/fuse", O_RDWR | O_CLOEXEC);

	if (device >= 0)
		return 0;
	err_set(e, errno, "open /dev/fuse");
	return err_hint(e, e->code == EACCES ? "run `sudo chmod 666 /dev/fuse`, as distributions do"
					     : "run `sudo modprobe fuse`, or start the container "
					       "with `--device /dev/fuse`");
}

const char *transport_choose(const struct backend_ops *row, const struct settings *settings,
			     struct err *why)
{
	if (!backend_contains(row)) {
		err_set(why, 0, "the %s row contains nothing", backend_name(row));
		return "bare";
	}
	if (backend_copies(row))
		err_set(why, 0, "the %s row shares no directory with the host", backend_name(row));
	else if (settings && !strcasecmp(settings_text(settings, "sandbox.transport"), "synced"))
		err_set(why, 0, "sandbox.transport asks for it");
	else if (check_fuse(why) == 0)
		return "served";
	return "synced";
}

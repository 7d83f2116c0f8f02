#include "backends/sandbox/replay.h"

#include <string.h>

#include "backends/sandbox/private.h"
#include "base/paths.h"

enum { WAITING_MAX = 1 << 20 };

static bool is_served(const struct launch *plan, const char *path)
{
	const struct mount *best = NULL;

	for (const struct mount *m = plan->mounts; m < plan->mounts + plan->mount_count; m++)
		if (paths_within(path, m->target) &&
		    (!best || paths_within(m->target, best->target)))
			best = m;
	return best && best->server >= 0;
}

void replay_send(void *arg)
{
	struct sandbox *box = arg;

	if (!box->replay_size || box->freezes || channel_backlog(box->guest_channel->channel))
		return;
	request_send(box, MESSAGE(guest_replay, box->replay_served, box->replay_copied));
	strv_free(&box->replay_served);
	strv_free(&box->replay_copied);
	box->replay_size = 0;
}

void sandbox_replay(struct sandbox *box, char *const paths[])
{
	if (!box || !box->used)
		return;
	for (size_t i = 0; paths && paths[i] && box->replay_size < WAITING_MAX; i++) {
		bool served = is_served(box->plan, paths[i]);

		/* The kernel that made a change to a copy has raised its events already. */
		if (!served && (box->watched || box->row->copies))
			continue;
		strv_add(served ? &box->replay_served : &box->replay_copied, paths[i]);
		box->replay_size += strlen(paths[i]) + 1;
	}
	replay_send(box);
}

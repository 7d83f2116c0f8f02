#include "backends/sandbox/replay.h"

#include <string.h>

#include "backends/sandbox/private.h"

enum { WAITING_MAX = 1 << 20 };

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
		const struct mount *m = launch_mount_over(box->plan, paths[i]);
		bool served = m && m->server >= 0;

		/* The kernel that made a change to a copy has raised its events already. */
		if (!served && (box->watched || box->row->copies))
			continue;
		strv_add(served ? &box->replay_served : &box->replay_copied, paths[i]);
		box->replay_size += strlen(paths[i]) + 1;
	}
	replay_send(box);
}

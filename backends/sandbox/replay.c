#include "backends/sandbox/replay.h"

#include <event2/event.h>

#include "backends/sandbox/guest_channel.h"
#include "base/clock.h"
#include "base/mem.h"
#include "base/paths.h"

enum { WAITING_MAX = 1 << 20, AGAIN_MS = 50 };

static bool is_served(const struct launch *plan, const char *path)
{
	const struct mount *best = NULL;

	for (const struct mount *m = plan->mounts; m < plan->mounts + plan->mount_count; m++)
		if (paths_within(path, m->target) &&
		    (!best || paths_within(m->target, best->target)))
			best = m;
	return best && best->server >= 0;
}

static void send_waiting(UNUSED int fd, UNUSED short what, void *arg)
{
	struct sandbox *box = arg;
	struct guest_channel *t = box->guest_channel;
	struct timeval again = clock_timeval(AGAIN_MS);

	if (!t->replays.len || t->broken)
		return;
	if (box->freezes || t->hushed || link_backlog(t->link)) {
		if (!t->replay_timer)
			t->replay_timer = evtimer_new(box->loop, send_waiting, box);
		evtimer_add(t->replay_timer, &again);
		return;
	}
	link_send(t->link, FRAME_REPLAY, 0, &t->replays);
	buf_free(&t->replays);
}

void sandbox_replay(struct sandbox *box, char *const paths[])
{
	if (!box || !box->guest_channel || !box->used)
		return;
	for (size_t i = 0; paths && paths[i] && box->guest_channel->replays.len < WAITING_MAX;
	     i++) {
		bool served = is_served(box->plan, paths[i]);

		/* The kernel that made a change to a copy has raised its events already. */
		if (!served && (box->watched || box->row->copies))
			continue;
		wire_number(&box->guest_channel->replays, served);
		wire_text(&box->guest_channel->replays, paths[i]);
	}
	send_waiting(-1, 0, box);
}

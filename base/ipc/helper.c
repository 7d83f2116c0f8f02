#include "base/ipc/helper.h"

#include <event2/event.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/ipc/jailed.h"
#include "base/ipc/spares.h"
#include "base/mem.h"
#include "base/timer.h"

enum {
	PING_MS = 1000,
	HANG_MS = 5000,
	SLOW_MAX = 12, /* Times HANG_MS. */
	YOUNG_MS = 1000,
	BACK_OFF_MS = 250,
	FALSE_STARTS_MAX = 10,
	WATCHED_MAX = 8,
};

struct helper {
	struct event_base *loop;
	const struct helper_spec *spec;
	void *arg;
	int program; /* Kept open, so that an upgrade does not change what is restarted. */
	struct handler *handlers;
	struct channel_owner owner;
	struct channel *channel;
	pid_t pid; /* 0 if none runs. */
	bool ready, retired;
	int64_t born;
	int young_deaths, false_starts;
	struct err failure; /* What it gave as its reason not to start. */

	struct event *timer, *watched[WATCHED_MAX];
	size_t watched_count;
	int64_t due; /* To ping it, or, once that is done, to give it up. 0 while it is idle. */
	bool pinged, again;
	int slow;
	int64_t cpu_ms; /* What it had used when it was pinged. */
};

static void set_due(struct helper *h, int ms)
{
	h->due = clock_ms() + ms;
	timer_start(h->timer, ms);
}

static void expect_work(struct helper *h)
{
	if (h->pid && !h->due)
		set_due(h, PING_MS);
}

static void on_work(UNUSED int fd, UNUSED short what, void *h)
{
	expect_work(h);
}

static void rest(struct helper *h)
{
	h->due = h->slow = 0;
	h->pinged = false;
	event_del(h->timer);
	for (size_t i = 0; i < h->watched_count; i++)
		event_add(h->watched[i], NULL);
}

/* Whatever it sends after a ping is the answer. Anything else shows that it is at work. */
static void on_heard(void *arg)
{
	struct helper *h = arg;
	bool answered = h->pinged;

	if (answered)
		rest(h);
	if (!answered || h->again || channel_has_calls(h->channel))
		expect_work(h);
	h->again = false;
}

static void on_drained(void *arg)
{
	struct helper *h = arg;

	if (h->spec->drained)
		h->spec->drained(h->arg);
}

/* Once it is ready it may have read hostile bytes, and can no longer have itself given up. */
static void on_message(void *arg, struct message *m)
{
	struct helper *h = arg;

	expect_work(h);
	if (strcmp(m->layout->name, "jailed_ready") == 0) {
		h->ready = true;
	} else if (strcmp(m->layout->name, "err") == 0) {
		if (!h->ready)
			h->failure = *(struct err *)m->body;
	} else {
		const struct handler *handler = h->spec->handlers;

		while (handler->layout() != m->layout)
			handler++;
		handler->run(h->arg, m);
	}
}

static int adopt(struct helper *h, const struct spare *process, struct err *e)
{
	h->pid = process->pid;
	h->ready = false;
	h->born = clock_ms();
	h->channel = channel_new(process->sock, &h->owner, h);
	channel_attach(h->channel, h->loop);
	expect_work(h);
	return h->spec->started(h->arg, e);
}

static int spawn(struct helper *h, struct err *e)
{
	struct spare process = { .program = h->program };
	int delay_ms = MIN(BACK_OFF_MS, MAX(h->young_deaths - 1, 0) * 25);

	return spares_spawn(h->spec->program, delay_ms, &process, e) < 0 ? -1
									 : adopt(h, &process, e);
}

/* It is not waited for: closing an inotify descriptor, or a call to FUSE, can hold it up. */
static void end_process(struct helper *h)
{
	if (h->pid && kill(h->pid, SIGKILL) == 0)
		child_abandon(h->loop, h->pid);
	h->pid = 0;
	rest(h);
	if (h->channel)
		channel_close(h->channel);
}

static void replace(struct helper *h, const char *why)
{
	struct channel *old = h->channel;
	struct err e = h->failure;

	end_process(h);
	h->young_deaths = clock_ms() - h->born < YOUNG_MS ? h->young_deaths + 1 : 0;
	h->false_starts = h->ready ? 0 : h->false_starts + 1;
	if (h->spec->lost)
		h->spec->lost(h->arg, why);
	if (!e.text[0] && (h->false_starts > FALSE_STARTS_MAX ||
			   (h->spec->deaths_max && h->young_deaths >= h->spec->deaths_max)))
		err_set(&e, 0, "it keeps dying");
	bool failed = !h->retired && (e.text[0] || spawn(h, &e) < 0);
	bool renewed = h->channel != old;

	if (failed) {
		end_process(h);
		err_wrap(&e, "%s cannot run", h->spec->title);
		h->spec->failed(h->arg, &e);
	}
	if (renewed)
		channel_free(old);
}

static void on_closed(void *h, UNUSED const struct err *why)
{
	replace(h, "died");
}

static int64_t cpu_ms(pid_t pid)
{
	struct timespec used = { 0 };
	clockid_t clock;

	if (clock_getcpuclockid(pid, &clock) == 0)
		clock_gettime(clock, &used);
	return used.tv_sec * 1000 + used.tv_nsec / 1000000;
}

/* One that waits for a disk, or for its turn on the processor, gets longer. One that spins not. */
static bool is_merely_slow(struct helper *h)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/stat", h->pid);
	AUTO_BUF struct buf stat = { 0 };

	file_read(AT_FDCWD, path, 4096, &stat, &(struct err){ 0 });
	const char *state = strrchr(buf_text(&stat), ')');

	return state && (strncmp(state, ") D", 3) == 0 || strncmp(state, ") R", 3) == 0) &&
	       cpu_ms(h->pid) - h->cpu_ms < HANG_MS && ++h->slow < SLOW_MAX;
}

static void on_due(UNUSED int fd, UNUSED short what, void *arg)
{
	struct helper *h = arg;

	if (!h->pinged) {
		h->pinged = true;
		h->cpu_ms = cpu_ms(h->pid);
		channel_ping(h->channel);
		set_due(h, HANG_MS);
	} else if (channel_has_input(h->channel) || is_merely_slow(h)) {
		set_due(h, HANG_MS); /* It may be this process that was slow. */
	} else {
		replace(h, "hung");
	}
}

int helper_start(struct helper **out, struct event_base *loop, const struct helper_spec *spec,
		 void *arg, struct err *e)
{
	return helper_start_from(NULL, out, loop, spec, arg, e);
}

int helper_start_from(struct spares **spares, struct helper **out, struct event_base *loop,
		      const struct helper_spec *spec, void *arg, struct err *e)
{
	struct spare spare;
	bool running = spares_take(spares, spec->program, &spare);
	int program = running ? spare.program : spares_open(spec->program, e);
	size_t count = 0;

	*out = NULL;
	if (program < 0)
		return -1;
	struct helper *h = *out = xcalloc(1, sizeof *h);

	*h = (struct helper){ .loop = loop, .spec = spec, .arg = arg, .program = program };
	h->timer = evtimer_new(loop, on_due, h);
	while (spec->handlers && spec->handlers[count].layout)
		count++;
	h->handlers = xcalloc(count + 3, sizeof *h->handlers);
	for (size_t i = 0; i < count; i++)
		h->handlers[i] = (struct handler){ spec->handlers[i].layout, on_message };
	h->handlers[count] = (struct handler){ jailed_ready_layout, on_message };
	h->handlers[count + 1] = (struct handler){ err_layout, on_message };
	h->owner = (struct channel_owner){ h->handlers, on_closed, on_drained, on_heard };
	if ((running ? adopt(h, &spare, e) : spawn(h, e)) == 0)
		return 0;
	helper_free(mem_take(out));
	return err_wrap(e, "start %s", spec->title);
}

void helper_free(struct helper *h)
{
	if (!h)
		return;
	helper_watch(h, -1);
	end_process(h);
	channel_free(h->channel);
	event_free(h->timer);
	close(h->program);
	free(h->handlers);
	free(h);
}

struct channel *helper_channel(struct helper *h)
{
	/* Work that follows a ping needs a ping of its own. */
	h->again = h->pinged;
	expect_work(h);
	return h->channel;
}

void helper_watch(struct helper *h, int fd)
{
	while (fd < 0 && h->watched_count)
		event_free(h->watched[--h->watched_count]);
	if (fd < 0 || h->watched_count == WATCHED_MAX)
		return;
	h->watched[h->watched_count] = event_new(h->loop, fd, EV_READ, on_work, h);
	event_add(h->watched[h->watched_count++], NULL);
}

void helper_retire(struct helper *h)
{
	h->retired = true;
}

bool helper_running(const struct helper *h)
{
	return h->pid != 0;
}

int helper_pump(struct helper *h, int timeout_ms)
{
	int64_t deadline = timeout_ms < 0 ? INT64_MAX : clock_ms() + timeout_ms;
	pid_t pid = h->pid;

	do {
		int64_t until = h->due ? MIN(h->due, deadline) : deadline;

		if (channel_pump(h->channel, until == INT64_MAX ? -1 : clock_left(until)) == 0)
			return 0;
		if (h->pid == pid && h->due && !clock_left(h->due))
			on_due(-1, 0, h);
	} while (pid && h->pid == pid && deadline > clock_ms());
	return h->pid == pid ? -1 : 0;
}

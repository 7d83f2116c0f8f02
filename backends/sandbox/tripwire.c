#include "backends/sandbox/tripwire.h"

#include <event2/event.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <time.h>

#include "base/fd.h"
#include "base/mem.h"

/* It is ignored by default, so one that comes late does no harm. */
enum { TRIP_SIGNAL = SIGURG };

struct tripwire {
	int signals;
	struct event *readable;
	timer_t *timers;
	size_t count, room;
	void (*tripped)(void *arg);
	void *arg;
};

void tripwire_disarm(struct tripwire *t)
{
	while (t->count)
		timer_delete(t->timers[--t->count]);
}

static void on_signal(int fd, UNUSED short what, void *arg)
{
	struct tripwire *t = arg;
	struct signalfd_siginfo info;

	if (read(fd, &info, sizeof info) < 0 || !t->count)
		return;
	tripwire_disarm(t);
	t->tripped(t->arg);
}

struct tripwire *tripwire_new(struct event_base *loop, void (*tripped)(void *arg), void *arg,
			      struct err *e)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, TRIP_SIGNAL);
	sigprocmask(SIG_BLOCK, &set, NULL);
	int signals = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);

	if (signals < 0) {
		err_set(e, errno, "make a signalfd");
		return NULL;
	}
	struct tripwire *t = xcalloc(1, sizeof *t);

	*t = (struct tripwire){ .signals = signals, .tripped = tripped, .arg = arg };
	t->readable = event_new(loop, signals, EV_READ | EV_PERSIST, on_signal, t);
	event_add(t->readable, NULL);
	return t;
}

bool tripwire_arm(struct tripwire *t, const struct pids *processes, int ms)
{
	struct sigevent how = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = TRIP_SIGNAL };
	const struct itimerspec when = { .it_value = { ms / 1000, ms % 1000 * 1000000L } };

	for (size_t i = 0; i < processes->count; i++) {
		clockid_t clock;

		t->timers = xgrow(t->timers, &t->room, t->count, sizeof(timer_t));
		if (clock_getcpuclockid(processes->items[i], &clock) != 0 ||
		    timer_create(clock, &how, &t->timers[t->count]) < 0 ||
		    timer_settime(t->timers[t->count++], 0, &when, NULL) < 0) {
			tripwire_disarm(t);
			return false;
		}
	}
	return true;
}

void tripwire_free(struct tripwire *t)
{
	if (!t)
		return;
	tripwire_disarm(t);
	event_free(t->readable);
	fd_drop(&t->signals);
	free(t->timers);
	free(t);
}

#include "base/coroutine.h"

#include <event2/event.h>
#include <sanitizer/common_interface_defs.h>
#include <stdbool.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/timerfd.h>
#include <ucontext.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"

/* Null unless AddressSanitizer is linked in, which has to be told of each change of stack. */
#pragma weak __sanitizer_start_switch_fiber
#pragma weak __sanitizer_finish_switch_fiber

enum { STACK_SIZE = 1 << 20, GUARD_SIZE = 64 << 10 };

struct context {
	ucontext_t registers;
	const void *stack;
	size_t size;
};

struct coroutine {
	void (*run)(void *arg), (*done)(void *arg);
	void *arg;
	struct context own, caller;
	char *mapping;
	struct event_base *loop;
	struct event *resume; /* While it waits. */
	bool ended, blocks;
};

static struct coroutine *running;

static void arrive(void *fake_stack, struct context *from)
{
	if (__sanitizer_finish_switch_fiber)
		__sanitizer_finish_switch_fiber(fake_stack, &from->stack, &from->size);
}

/*
 * As swapcontext, about which AddressSanitizer prints a warning. It would also put these variables
 * on a stack of its own, which a switch for good destroys.
 */
__attribute__((no_sanitize("address"))) static void switch_to(struct context *to,
							      struct context *from, bool for_good)
{
	volatile bool back = false;
	void *fake_stack = NULL;

	if (__sanitizer_start_switch_fiber)
		__sanitizer_start_switch_fiber(for_good ? NULL : &fake_stack, to->stack, to->size);
	getcontext(&from->registers);
	if (!back) {
		back = true;
		setcontext(&to->registers);
	}
	arrive(fake_stack, to);
}

static void begin(void)
{
	struct coroutine *c = running;

	arrive(NULL, &c->caller);
	c->run(c->arg);
	c->ended = true;
	switch_to(&c->caller, &c->own, true);
}

static void resume(UNUSED int fd, UNUSED short what, void *arg)
{
	struct coroutine *c = arg;

	event_free(mem_take(&c->resume));
	running = c;
	switch_to(&c->own, &c->caller, false);
	running = NULL;
	if (!c->ended)
		return;
	munmap(c->mapping, GUARD_SIZE + STACK_SIZE);
	c->done(c->arg);
	free(c);
}

struct coroutine *coroutine_start(struct event_base *loop, void (*run)(void *arg),
				  void (*done)(void *arg), void *arg)
{
	struct coroutine *c = xcalloc(1, sizeof *c);

	*c = (struct coroutine){ .run = run, .done = done, .arg = arg, .loop = loop };
	c->resume = evtimer_new(loop, resume, c);
	c->mapping = mmap(NULL, GUARD_SIZE + STACK_SIZE, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
	if (c->mapping == MAP_FAILED || mprotect(c->mapping, GUARD_SIZE, PROT_NONE) < 0)
		abort();
	getcontext(&c->own.registers);
	c->own.stack = c->own.registers.uc_stack.ss_sp = c->mapping + GUARD_SIZE;
	c->own.size = c->own.registers.uc_stack.ss_size = STACK_SIZE;
	makecontext(&c->own.registers, begin, 0);
	coroutine_wake(c);
	return c;
}

void coroutine_finish(struct coroutine *c)
{
	c->blocks = true;
	resume(-1, 0, c);
}

struct coroutine *coroutine_self(void)
{
	return running && !running->blocks ? running : NULL;
}

static void yield(int fd, int timeout_ms)
{
	struct coroutine *c = running;
	struct timeval timeout = clock_timeval(timeout_ms);

	c->resume = event_new(c->loop, fd, fd < 0 ? 0 : EV_READ, resume, c);
	event_add(c->resume, timeout_ms < 0 ? NULL : &timeout);
	switch_to(&c->caller, &c->own, false);
}

/* The loop knows no POLLPRI, and its timers tick every few milliseconds; hence the epoll set. */
int coroutine_wait(int fd, short events, int timeout_ms)
{
	int64_t deadline = clock_ms() + timeout_ms;
	struct itimerspec after = { .it_value = { timeout_ms / 1000,
						  timeout_ms % 1000 * 1000000L } };
	AUTO_FD int set = coroutine_self() && timeout_ms ? epoll_create1(EPOLL_CLOEXEC) : -1;
	AUTO_FD int timer = set < 0 ? -1 : timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	struct epoll_event event = { .events = (uint16_t)events };

	if (timer < 0 || (fd >= 0 && epoll_ctl(set, EPOLL_CTL_ADD, fd, &event) < 0))
		return fd_wait(fd, events, timeout_ms);
	event.events = EPOLLIN;
	epoll_ctl(set, EPOLL_CTL_ADD, timer, &event);
	if (timeout_ms > 0)
		timerfd_settime(timer, 0, &after, NULL);
	do
		yield(set, -1);
	while (coroutine_self() && epoll_wait(set, &event, 1, 0) < 1);
	return fd_wait(fd, events,
		       coroutine_self() ? 0
		       : timeout_ms < 0 ? -1
					: clock_left(deadline));
}

void coroutine_sleep(int timeout_ms)
{
	if (coroutine_self())
		yield(-1, timeout_ms);
}

void coroutine_wake(struct coroutine *c)
{
	if (c && c->resume)
		event_active(c->resume, 0, 0);
}

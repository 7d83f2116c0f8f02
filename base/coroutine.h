/*
 * Sequential code that shares the event loop's thread. A coroutine has a stack of its own, and the
 * loop runs while it waits. Outside a coroutine the same waits block, so one function can serve a
 * session's start and its running life.
 */
#pragma once

struct event_base;
struct coroutine;

/* `run` begins from the loop. Once it has returned, the coroutine is gone and `done` is called. */
struct coroutine *coroutine_start(struct event_base *loop, void (*run)(void *arg),
				  void (*done)(void *arg), void *arg);

/* For when the loop has ended: runs the rest with waits that block, and calls `done`. */
void coroutine_finish(struct coroutine *c);

/* The caller's coroutine, or NULL if its waits block. */
struct coroutine *coroutine_self(void);

/* As fd_wait. With an fd of -1 it only lets the time pass. */
int coroutine_wait(int fd, short events, int timeout_ms);

/* Waits for coroutine_wake, which accepts NULL. It may return early, and does if waits block. */
void coroutine_sleep(int timeout_ms);
void coroutine_wake(struct coroutine *c);

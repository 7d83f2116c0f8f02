/*
 * What the guest init does besides when it is pid 1 of a pod: it holds the link to the host, keeps
 * the files in step and leads connections to the gate. Tasks have its uid, and only pid 1 is safe
 * from their signals. So all of this runs in the guest init's own loop.
 */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>

enum { POD_POLL_MAX = 32 };

struct pod;

/* The guest init proper, on a byte stream. Returns when that ends. */
typedef int pod_serve(int in, int out, struct pod *pod);

/* args[0] is how many seconds the host may stay away. Never returns while the link lasts. */
int pod_init_run(char **args, pod_serve *serve);

/* Run by `kubectl exec`: gives pid 1 its standard streams. args[0] is this program's file. */
int pod_init_join(char **args);

/* Fills in what to poll for, and may lower the timeout. pod_init_work takes the outcome. */
size_t pod_init_poll(struct pod *pod, struct pollfd *fds, int *timeout_ms);
void pod_init_work(struct pod *pod, const struct pollfd *fds);

bool pod_init_is_frozen(const struct pod *pod); /* Accepts NULL. */

/* In a task: has its connects wait for the pod. Returns the listener, or -1 if they cannot. */
int pod_dials_filter(void);
void pod_init_watch(struct pod *pod, int listener); /* Takes it. */

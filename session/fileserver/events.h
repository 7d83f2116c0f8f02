/* Hears of the host's changes by inotify, and has the kernel drop what they outdate. */
#pragma once

#include "session/fileserver/find.h"

struct events *events_new(struct server *s);
int events_fd(const struct events *w); /* -1 if there is no inotify to be had. */

/* Watches f->node, a directory, if it can. It then looks again, so that no change is missed. */
void events_watch(struct events *w, struct found *f);
void events_unwatch(struct events *w, const struct inode *node);

/* Handles every event that has come, which ends a round. */
void events_drain(struct events *w);
uint32_t events_round(const struct events *w);

/* Tells the supervisor what the host has changed. The kernel should have dropped it by then. */
bool events_has_news(const struct events *w);
void events_report(struct events *w);

/* For when events were missed, or another server had them: goes over all that the kernel has. */
void events_rescan(struct events *w);

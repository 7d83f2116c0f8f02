/* Hears of the host's changes by inotify, and has the kernel drop what they outdate. */
#pragma once

#include "session/fileserver/find.h"

/* Watches f->node, a directory, if it can. It then looks again, so that no change is missed. */
void events_watch(struct server *s, struct found *f);

/* Handles every event that has come, which ends a round. */
void events_drain(struct server *s);

/* Tells the supervisor what the host has changed. The kernel should have dropped it by then. */
void events_report(struct server *s);

/* Has the kernel drop what has changed unheard, in directories that are not watched. */
void events_catch_up(struct server *s);

/* For when events were missed, or another server had them: goes over all that the kernel has. */
void events_rescan(struct server *s);

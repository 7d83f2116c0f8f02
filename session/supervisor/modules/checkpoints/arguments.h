/* Turns a client's arguments into a job for the worker. This is the one place that checks them. */
#pragma once

#include "base/js.h"
#include "session/worker/messages.h"

/* Fills a job from job_of. Free it whether or not this fails. */
int arguments_read(const json_t *args, struct job *job, struct err *e);
void arguments_free(struct job *job);

/* One line of valid UTF-8, of bounded length. To be freed. */
char *arguments_label(const char *text);

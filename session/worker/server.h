/*
 * The process that reads the workspace for the supervisor. It is jailed to the workspace, the store
 * and the session's directory. It answers each {job, op, ...} in order with {job, ...} or {job,
 * error}, and sends the worker's events, and `progress`, `slow`, `edited` and `quiet` of its own.
 */
#pragma once

#include "base/js.h"

/* Serves sock until it closes. config is the worker's, with `quiet` in milliseconds. */
int worker_run(int sock, json_t *config);

/*
 * Chooses the host's files for a default disk image: the base tools, the wished-for ones, and all
 * that those load. Only what the plan shows read-only, as system or toolchain, is ever chosen.
 */
#pragma once

#include "backends/plan/launch.h"

/* Adds the paths of directories, files and links, parents first. None passes through a link. */
int tools_choose(const struct launch *plan, struct strv *out, struct err *e);

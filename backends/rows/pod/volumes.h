/* Turns the plan's mounts into a pod's volumes, and into what is copied onto them. */
#pragma once

#include "backends/filesync/setup.h"
#include "backends/plan/launch.h"

/* `volumes` and `files` are as in struct pod_plan. */
int volumes_plan(const struct launch *plan, struct machine_setup *copied, struct strv *volumes,
		 struct strv *files, struct err *e);

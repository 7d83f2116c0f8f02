#pragma once

#include "backends/sandbox/sandbox.h"

/* What sandbox_usage gives as cpu_ms, without the walk of every page that its memory takes. */
int64_t resources_cpu_ms(const struct sandbox *box);

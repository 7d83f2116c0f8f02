/* Changes that deserve a second look. Both tests are by pattern, and can miss. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define CAUTION_HOST_RUNS "runs on your host"
#define CAUTION_CREDENTIAL "looks like a credential"

/*
 * Whether an editor, a build tool, git, CI or an agent on the host would run what is in this file.
 */
bool caution_host_runs(const char *path);

bool caution_credential(const char *line, size_t length);

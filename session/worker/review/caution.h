/* Changes that deserve a second look. The tests are by pattern, and can miss. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define CAUTION_HOST_RUNS "runs on your host"
#define CAUTION_HIDES "changes what git shows"
#define CAUTION_LOCK "changed without its manifest"
#define CAUTION_SECRETS "a file for secrets"
#define CAUTION_CREDENTIAL "looks like a credential"

/*
 * Whether an editor, a build tool, git, CI or an agent on the host would run what is in this file.
 */
bool caution_host_runs(const char *path);

bool caution_hides(const char *path); /* Whether it says what git ignores. */

bool caution_credential(const char *line, size_t length);

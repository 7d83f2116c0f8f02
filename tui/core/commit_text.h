/* The preview of a commit, or of what a filter would run, as lines for a dialog or a subcommand. */
#pragma once

#include "tui/widgets/line.h"

/* `text` is not escaped. */
typedef void commit_text_fn(void *arg, enum tone tone, const char *text);

/* What has to be read: what would run on the host, and the names of the files. */
void commit_text_summary(const json_t *preview, commit_text_fn *say, void *arg);

/* The hunks of those files. */
void commit_text_hunks(const json_t *preview, commit_text_fn *say, void *arg);

/* Git's output, or the like, line by line. */
void commit_text_lines(const json_t *text, commit_text_fn *say, void *arg);

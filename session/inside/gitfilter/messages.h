/* What git's filter inside asks the supervisor. Each call has a connection of its own. */
#pragma once

#include "base/ipc/message.h"
#include "session/policy/mask.h"

#define FILTER_SOCKET "/run/bellglass/git-filter.sock"
#define FILTER_PROGRAM "/run/bellglass/git-filter"

enum { FILTER_BLOBS_MAX = 32, FILTER_MESSAGE_MAX = 8 << 20 };

LAYOUT_EMPTY(filter_list)

/* Its reply: each masked file. */
struct filter_paths {
	struct strv paths;
};
LAYOUT(filter_paths, FIELD(paths))

struct filter_blob {
	struct bytes content;
};
LAYOUT(filter_blob, FIELD_MAX(content, MASK_SIZE_MAX))

/* Asks for the content with each placeholder's value put back, if one of the blobs has that. */
struct filter_question {
	const char *path;
	struct bytes content;
	const struct filter_blob *blobs;
	size_t blob_count;
	bool hide; /* The other way: the content is a blob's, and is wanted with placeholders. */
};
LAYOUT(filter_question, FIELD_MAX(path, 8192), FIELD_MAX(content, MASK_SIZE_MAX),
       FIELD_LIST(blobs, filter_blob, FILTER_BLOBS_MAX), FIELD(hide))

struct filter_answer {
	const char *missing; /* The name of a value that no blob has, or "". */
	struct bytes content;
};
LAYOUT(filter_answer, FIELD_MAX(missing, MASK_NAME_MAX), FIELD_MAX(content, MASK_SIZE_MAX))

/* Questions for the guest init, sent together. The answers are hostile. */
#pragma once

#include "backends/link/file_identity.h"
#include "backends/rows/backend.h"

struct finding {
	enum look look;
	char *subject;
	int error;
	struct buf seen;
};

/* Zero is empty. */
struct query {
	struct finding *items;
	size_t count, room;
};
void query_free(struct query *survey);
#define AUTO_QUERY __attribute__((cleanup(query_free)))

void query_ask(struct query *survey, enum look look, const char *subject);
int query_run(struct query *survey, struct sandbox *box, int timeout_ms, struct err *e);

/* Answers. What was not asked has failed with ENOENT, and what failed has an empty text. */
int query_error(const struct query *survey, enum look look, const char *subject);
const char *query_text(const struct query *survey, enum look look, const char *subject);
bool query_mark(const struct query *survey, const char *path, struct file_identity *out);

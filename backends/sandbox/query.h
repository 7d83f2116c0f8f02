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
struct survey {
	struct finding *items;
	size_t count, room;
};
void survey_free(struct survey *survey);
#define AUTO_SURVEY __attribute__((cleanup(survey_free)))

void survey_ask(struct survey *survey, enum look look, const char *subject);
int survey_run(struct survey *survey, struct sandbox *box, int timeout_ms, struct err *e);

/* Answers. What was not asked has failed with ENOENT, and what failed has an empty text. */
int survey_error(const struct survey *survey, enum look look, const char *subject);
const char *survey_text(const struct survey *survey, enum look look, const char *subject);
bool survey_mark(const struct survey *survey, const char *path, struct mark *out);

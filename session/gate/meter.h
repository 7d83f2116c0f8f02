/*
 * Reads the tokens that a model's API reports in a response: JSON, or events that hold JSON, from
 * Anthropic's Messages, OpenAI's Chat Completions and Responses, or Gemini. It keeps none of the
 * body, which may come in pieces of any size. Zero is a new meter.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { METER_KEY_MAX = 32, METER_FIELDS = 12 };

struct meter_tokens {
	int64_t input; /* Includes `cached`. */
	int64_t cached;
	int64_t output; /* Includes reasoning. */
};

struct meter {
	struct meter_tokens concluded; /* The owner takes them, and sets them to zero. */

	int64_t counts[METER_FIELDS]; /* Of the present response. */
	size_t depth, usage_depth;    /* In objects. The second is 0 outside the usage. */
	bool in_string, escaped, in_envelope, in_details, in_number;
	char key[METER_KEY_MAX]; /* The last string, unless that was longer. */
	size_t key_size;
	int64_t number;
};

/* Whether a request to this target, which may have a query, asks a model. */
bool meter_applies(const char *target);

void meter_read(struct meter *m, const void *bytes, size_t size);

/* A response is over, whole or not: adds what it has reported to m->concluded. */
void meter_conclude(struct meter *m);

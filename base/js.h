/*
 * Helpers for jansson. JSON strings are UTF-8, while names and arguments on Linux are any bytes. So
 * js_text writes a byte that is not UTF-8 as the private-use character U+10FE00 + byte, and
 * js_bytes reverses that. Use them for every path, argument and word that came from outside.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"
#include "base/strv.h"

static inline void js_drop(json_t **value)
{
	json_decref(*value);
	*value = NULL;
}
#define AUTO_JSON __attribute__((cleanup(js_drop)))

json_t *js_text(const char *bytes); /* NULL becomes null. */
json_t *js_textn(const char *bytes, size_t size);
json_t *js_texts(char *const list[]); /* An array from a NULL-ended list, or from NULL. */

/* The bytes of a string, to be freed. NULL if value is no string. */
char *js_bytes(const json_t *value);
void js_to_strv(const json_t *array, struct strv *out);

/* Members of an object. A missing member, a wrong type or a NULL object give the fallback. */
const char *js_str(const json_t *object, const char *key, const char *fallback);
int64_t js_int(const json_t *object, const char *key, int64_t fallback);
bool js_bool(const json_t *object, const char *key);
bool js_is(const json_t *object, const char *key, const char *text);

void js_set_text(json_t *object, const char *key, const char *bytes);
void js_set_int(json_t *object, const char *key, int64_t number);
void js_set_bool(json_t *object, const char *key, bool truth);

/* Appends value as one line of ASCII, so that it is safe on a terminal too. */
void js_line(struct buf *out, const json_t *value);

/*
 * A stored object with a "version" member. js_load refuses a version above `newest`, and gives
 * e->code ENOENT for a missing file. js_save replaces the file atomically.
 */
json_t *js_load(int dir, const char *name, int newest, struct err *e);
int js_save(int dir, const char *name, const json_t *object, bool durable, struct err *e);

/* Topics are JSON, and lists count in ints. These bridge the two, and accept NULL. */
#pragma once

#include "base/js.h"

static inline int count_of(const json_t *array)
{
	return (int)json_array_size(array);
}

static inline json_t *item_at(const json_t *array, int index)
{
	return index < 0 ? NULL : json_array_get(array, (size_t)index);
}

static inline long long number_of(const json_t *object, const char *key)
{
	return js_int(object, key, 0);
}

/* Where in an array the object with that "id" is, or -1. */
static inline int index_of(const json_t *array, int64_t id)
{
	for (int i = 0; i < count_of(array); i++)
		if (js_int(item_at(array, i), "id", -1) == id)
			return i;
	return -1;
}

static inline json_t *item_by_id(const json_t *array, int64_t id)
{
	return item_at(array, index_of(array, id));
}

/* Releases what *place holds, and keeps a reference to value there. */
static inline void item_keep(json_t **place, json_t *value)
{
	json_incref(value);
	json_decref(*place);
	*place = value;
}

#include "base/js.h"

#include <errno.h>
#include <string.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"

enum { STORED_MAX = 64 << 20 };

static bool is_raw_byte(uint32_t c)
{
	return (c & ~0xffU) == TEXT_RAW_BYTE;
}

json_t *js_textn(const char *bytes, size_t size)
{
	AUTO_BUF struct buf out = { 0 };
	size_t copied = 0;

	for (size_t at = 0; at < size;) {
		uint32_t c;
		size_t len = text_decode(bytes + at, size - at, &c);

		/* NUL goes the same way, so that every string is whole as a C string. */
		if (len > 0 && c != 0 && !is_raw_byte(c)) {
			at += len;
			continue;
		}
		buf_add(&out, bytes + copied, at - copied);
		text_encode(&out, TEXT_RAW_BYTE | (uint8_t)bytes[at]);
		copied = ++at;
	}
	if (copied == 0)
		return json_stringn_nocheck(size ? bytes : "", size);
	buf_add(&out, bytes + copied, size - copied);
	return json_stringn_nocheck(out.data, out.len);
}

json_t *js_text(const char *bytes)
{
	return bytes ? js_textn(bytes, strlen(bytes)) : json_null();
}

json_t *js_texts(char *const list[])
{
	json_t *array = json_array();

	for (size_t i = 0; list && list[i]; i++)
		json_array_append_new(array, js_text(list[i]));
	return array;
}

char *js_bytes(const json_t *value)
{
	const char *text = json_string_value(value);
	size_t size = json_string_length(value);
	struct buf out = { 0 };

	if (!text)
		return NULL;
	for (size_t at = 0, len; at < size; at += len) {
		uint32_t c;

		len = text_decode(text + at, size - at, &c);
		if (len == 0)
			break;
		if (is_raw_byte(c))
			buf_putc(&out, (char)(c & 0xff));
		else
			buf_add(&out, text + at, len);
	}
	return buf_take(&out);
}

void js_to_strv(const json_t *array, struct strv *out)
{
	for (size_t i = 0; i < json_array_size(array); i++) {
		AUTO_FREE char *item = js_bytes(json_array_get(array, i));

		if (item)
			strv_add(out, item);
	}
}

const char *js_str(const json_t *object, const char *key, const char *fallback)
{
	const char *text = json_string_value(json_object_get(object, key));

	return text ? text : fallback;
}

int64_t js_int(const json_t *object, const char *key, int64_t fallback)
{
	const json_t *value = json_object_get(object, key);

	return json_is_integer(value) ? json_integer_value(value) : fallback;
}

bool js_bool(const json_t *object, const char *key)
{
	const json_t *value = json_object_get(object, key);

	return json_is_true(value);
}

bool js_is(const json_t *object, const char *key, const char *text)
{
	const char *value = js_str(object, key, NULL);

	return value && strcmp(value, text) == 0;
}

void js_set_text(json_t *object, const char *key, const char *bytes)
{
	json_object_set_new(object, key, js_text(bytes));
}

void js_set_int(json_t *object, const char *key, int64_t number)
{
	json_object_set_new(object, key, json_integer(number));
}

void js_set_bool(json_t *object, const char *key, bool truth)
{
	json_object_set_new(object, key, json_boolean(truth));
}

static int add_to_buf(const char *bytes, size_t size, void *out)
{
	const char *delete;

	/* DEL is the one control that jansson leaves as it is. */
	while ((delete = memchr(bytes, 0x7f, size))) {
		size_t before = (size_t)(delete - bytes);

		buf_add(out, bytes, before);
		buf_puts(out, "\\u007F");
		bytes += before + 1;
		size -= before + 1;
	}
	buf_add(out, bytes, size);
	return 0;
}

void js_line(struct buf *out, const json_t *value)
{
	json_dump_callback(value ? value : json_null(), add_to_buf, out,
			   JSON_COMPACT | JSON_ENSURE_ASCII | JSON_ENCODE_ANY |
				   JSON_REAL_PRECISION(15));
	buf_putc(out, '\n');
}

json_t *js_load(int dir, const char *name, int newest, struct err *e)
{
	AUTO_BUF struct buf contents = { 0 };
	json_error_t why;

	if (file_read(dir, name, STORED_MAX, &contents, e) < 0)
		return NULL;
	text_normalise(&contents);
	AUTO_JSON json_t *object = json_loadb(contents.data, contents.len, 0, &why);
	int64_t version = js_int(object, "version", 0);
	if (!object)
		err_set(e, 0, "%s is damaged at line %d: %s", name, why.line, why.text);
	else if (version < 1)
		err_set(e, 0, "%s is damaged: it has no version", name);
	else if (version > newest)
		err_set(e, 0,
			"%s has format version %lld, newer than %d; upgrade bellglass to open it",
			name, (long long)version, newest);
	else
		return json_incref(object);
	return NULL;
}

int js_save(int dir, const char *name, const json_t *object, bool durable, struct err *e)
{
	AUTO_BUF struct buf contents = { 0 };

	if (json_dump_callback(object, add_to_buf, &contents, JSON_INDENT(2) | JSON_ENSURE_ASCII) <
	    0)
		return err_set(e, EINVAL, "write %s", name);
	buf_putc(&contents, '\n');
	return file_replace(dir, name, contents.data, contents.len, durable, e);
}

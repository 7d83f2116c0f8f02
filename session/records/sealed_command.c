#include "session/records/sealed_command.h"

#include <string.h>
#include <strings.h>

#include "base/base64.h"
#include "base/mem.h"
#include "base/text.h"
#include "secrets/dotenv.h"
#include "secrets/local_key.h"
#include "secrets/placeholder.h"

#define SEALED "sealed_command"
#define BLANK "[secret]"
#define GAPS " \t\n\"';&?,{}"

enum { SECRET_LEAST = 6, ISSUED_LEAST = 20 };

struct blanking {
	char *name; /* The piece before, if it announces a value. */
	bool any;
};

static bool is_scheme(const char *piece)
{
	return !strcasecmp(piece, "Bearer") || !strcasecmp(piece, "Basic");
}

static bool is_secret(const char *name, const char *value)
{
	size_t size = strlen(value), from, to;

	if (size < SECRET_LEAST || strchr("-/$", *value) || is_scheme(value) ||
	    dotenv_is_plain(value, size))
		return false;
	if (strstr(value, "://"))
		return strchr(value, '@') && dotenv_secret_part("", value, size, &from, &to);
	if (size >= ISSUED_LEAST && placeholder_has_issuer(value, size))
		return true;
	return name && (is_scheme(name) || dotenv_name_is_secret(name));
}

/* A value follows "NAME=", "NAME:", an option or an HTTP scheme. */
static void put_piece(struct blanking *b, const char *piece, struct buf *out)
{
	size_t named = strcspn(piece, "=:");
	bool has_name = piece[named] && !text_starts(piece + named, "://");
	AUTO_FREE char *before = mem_take(&b->name);
	AUTO_FREE char *name = has_name ? xstrndup(piece, named) : NULL;
	const char *value = has_name ? piece + named + 1 : piece;
	bool secret = is_secret(has_name ? name : before, value);

	buf_printf(out, "%.*s%s", (int)(value - piece), piece, secret ? BLANK : value);
	b->any |= secret;
	if (has_name ? !*value : *piece == '-' || is_scheme(piece))
		b->name = has_name ? mem_take(&name) : xstrdup(piece);
}

static json_t *blank_word(struct blanking *b, const json_t *word)
{
	AUTO_FREE char *text = js_bytes(word);
	AUTO_BUF struct buf out = { 0 };

	for (const char *at = text; at && *at;) {
		size_t gap = strspn(at, GAPS), size = strcspn(at + gap, GAPS);
		AUTO_FREE char *piece = xstrndup(at + gap, size);

		buf_add(&out, at, gap);
		if (size)
			put_piece(b, piece, &out);
		at += gap + size;
	}
	return js_text(buf_text(&out));
}

json_t *command_blank(const json_t *command)
{
	struct blanking b = { 0 };
	AUTO_JSON json_t *out = json_is_array(command) ? json_array() : blank_word(&b, command);

	for (size_t i = 0; i < json_array_size(command); i++)
		json_array_append_new(out, blank_word(&b, json_array_get(command, i)));
	free(b.name);
	return b.any ? mem_take(&out) : NULL;
}

int command_seal(json_t *record, struct err *e)
{
	json_t *command = json_object_get(record, "command");
	AUTO_JSON json_t *blanked = command_is_lost(record) ? NULL : command_blank(command);
	AUTO_SECRET struct secret *key = blanked ? local_key_load(e) : NULL;
	AUTO_BUF struct buf sealed = { 0 }, text = { 0 };

	if (!key)
		return blanked ? -1 : 0;

	AUTO_FREE char *whole = json_dumps(command, JSON_COMPACT | JSON_ENCODE_ANY);

	if (!whole)
		return err_set(e, 0, "the command cannot be sealed");
	local_key_seal(key, whole, strlen(whole), &sealed);
	base64_encode(&text, sealed.data, sealed.len);
	js_set_text(record, SEALED, text.data);
	json_object_set(record, "command", blanked);
	return 0;
}

void command_open(json_t *record)
{
	const char *text = js_str(record, SEALED, NULL);
	AUTO_BUF struct buf sealed = { 0 }, whole = { 0 };
	struct err ignored;
	AUTO_SECRET struct secret *key = text ? local_key_load(&ignored) : NULL;

	if (!key)
		return;
	base64_decode(&sealed, text);
	if (local_key_open(key, buf_text(&sealed), sealed.len, &whole, &ignored) == 0 &&
	    json_object_set_new(record, "command", json_loadb(whole.data, whole.len, 0, NULL)) == 0)
		json_object_del(record, SEALED);
}

bool command_is_lost(const json_t *record)
{
	return json_object_get(record, SEALED);
}

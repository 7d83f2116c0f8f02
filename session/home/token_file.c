/* Real tokens in an agent's login file, as a login that bellglass did not see leaves them. */
#include <string.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "secrets/tokens.h"
#include "session/home/private.h"

enum { FILE_MAX = 16 << 20 };

static json_t *member_at(json_t *value, const char *path)
{
	AUTO_STRV struct strv steps = { 0 };

	strv_split(&steps, path, "/");
	for (size_t i = 0; i < steps.count; i++)
		value = json_object_get(value, steps.items[i]);
	return json_is_string(value) && json_string_length(value) ? value : NULL;
}

/* A placeholder is its own placeholder, and a real token never is. */
static bool is_placeholder(const char *label, const char *token)
{
	AUTO_FREE char *shown = tokens_placeholder(label, TOKEN_ACCESS, token);

	return strcmp(token, shown) == 0;
}

/* In a key's place, pi takes the name of a variable, or a command. */
static bool only_refers(const char *text)
{
	return strchr("!$", *text) || !text[strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_")];
}

static bool holds_real(int dir, json_t *file, const struct token_file *f)
{
	const char *member = f->members.count ? f->members.items[TOKEN_ACCESS] : "";
	const char *token = json_string_value(member_at(file, member));
	AUTO_JSON json_t *seeded = f->shared.fd < 0 ? seed_record(dir, paths_last(f->path)) : NULL;

	if (!token || only_refers(token) ||
	    json_equal(member_at(seeded, member), member_at(file, member)))
		return false;
	for (size_t i = 0; i < f->labels.count; i++)
		if (is_placeholder(f->labels.items[i], token))
			return false;
	return !is_placeholder(f->login, token);
}

static int rewrite(int dir, json_t *file, const struct token_file *f, struct err *e)
{
	for (size_t i = 0; i < f->members.count && i < TOKEN_KINDS; i++) {
		json_t *token = member_at(file, f->members.items[i]);
		AUTO_FREE char *shown = token ? tokens_placeholder(f->login, (enum token_kind)i,
								   json_string_value(token))
					      : NULL;

		json_string_set(token, shown);
	}
	AUTO_FREE char *text = json_dumps(file, JSON_INDENT(2));

	if (!text)
		return err_set(e, 0, "it cannot be rewritten");
	if (f->shared.fd < 0)
		return file_replace(dir, paths_last(f->path), text, strlen(text), false, e);
	return fd_write_all(f->draft.fd, text, strlen(text)) < 0 ? err_set(e, errno, "copy it") : 0;
}

static char *text_at(json_t *file, const struct token_file *f, size_t kind)
{
	json_t *token = kind < f->members.count ? member_at(file, f->members.items[kind]) : NULL;

	return token ? xstrdup(json_string_value(token)) : NULL;
}

int token_file_read(int dir, const struct token_file *f, struct tokens_found *out, struct err *e)
{
	AUTO_BUF struct buf text = { 0 };

	if (f->shared.fd < 0 ? file_read_beneath(dir, paths_last(f->path), FILE_MAX, &text, e) < 0
			     : file_slurp(f->shared.fd, "it", FILE_MAX, &text, e) < 0)
		return e->code == ENOENT ? 0 : -1;
	AUTO_JSON json_t *file = json_loadb(buf_text(&text), text.len, 0, NULL);

	if (!holds_real(dir, file, f))
		return 0;
	if (f->rewrite)
		return rewrite(dir, file, f, e);
	out->access = text_at(file, f, TOKEN_ACCESS);
	out->refresh = text_at(file, f, TOKEN_REFRESH);
	out->access_placeholder = tokens_placeholder(f->login, TOKEN_ACCESS, out->access);
	if (out->refresh)
		out->refresh_placeholder =
			tokens_placeholder(f->login, TOKEN_REFRESH, out->refresh);
	return 0;
}

#include "secrets/tokens.h"

#include <sodium.h>
#include <string.h>

#include "base/js.h"
#include "base/mem.h"
#include "base/strv.h"
#include "secrets/placeholder.h"

#define COPILOT_SERVER "proxy-ep="

enum { TOKEN_MAX = 8192 };

static const char *const usual[TOKEN_KINDS] = { "access_token", "refresh_token", "id_token" };

static json_t *claims_of(const char *token)
{
	const char *first = token ? strchr(token, '.') : NULL,
		   *last = token ? strrchr(token, '.') : NULL;
	unsigned char text[TOKEN_MAX];
	size_t size;

	if (first == last || !last[1] ||
	    sodium_base642bin(text, sizeof text, first + 1, (size_t)(last - first - 1), NULL, &size,
			      NULL, sodium_base64_VARIANT_URLSAFE_NO_PADDING) < 0)
		return NULL;
	return json_loadb((char *)text, size, 0, NULL);
}

/* Copilot's token is a list of claims. Clients read one, and the rest change with each renewal. */
static char *copilot_placeholder(const char *whose, const char *server)
{
	static const char shape[] = "0123456789abcdef0123456789abcdef01234567";
	const char *name = server + strlen(COPILOT_SERVER);
	AUTO_FREE char *stand_in = placeholder_make(whose, shape, strlen(shape));

	return xasprintf(COPILOT_SERVER "%.*s;%s",
			 (int)strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789.-"), name,
			 stand_in);
}

char *tokens_placeholder(const char *label, enum token_kind kind, const char *token)
{
	AUTO_FREE char *whose = xasprintf("login %s %s", label, usual[kind]);
	const char *server = strstr(token, COPILOT_SERVER);

	if (server)
		return copilot_placeholder(whose, server);

	AUTO_JSON json_t *claims = kind == TOKEN_REFRESH ? NULL : claims_of(token);
	const char *hidden = claims ? strrchr(token, '.') + 1 : token;
	AUTO_FREE char *stand_in = placeholder_make(whose, hidden, strlen(hidden));

	return xasprintf("%.*s%s", (int)(hidden - token), token, stand_in);
}

static bool is_token(const json_t *value)
{
	const char *text = json_string_value(value);

	for (const char *c = text; c && *c; c++)
		if (*c <= ' ' || *c > '~')
			return false;
	return text && *text && strlen(text) < TOKEN_MAX;
}

static char *account_of(const json_t *response)
{
	AUTO_JSON json_t *identity = claims_of(js_str(response, "id_token", NULL));
	AUTO_JSON json_t *access = claims_of(js_str(response, "access_token", NULL));
	const char *uuid = js_str(json_object_get(response, "account"), "uuid", "");

	return xstrdup(js_str(access, "sub", js_str(identity, "sub", uuid)));
}

static struct secret *token_of(const json_t *response, const char *member)
{
	const char *token = js_str(response, member, NULL);

	return token ? secret_new(token, strlen(token)) : NULL;
}

/* Puts a placeholder in a member's place, and returns it. `fixed` may be empty. */
static char *replace(json_t *response, const char *member, enum token_kind kind, const char *label,
		     const char *fixed)
{
	const char *token = js_str(response, member, NULL);

	if (!token)
		return NULL;
	char *made = *fixed ? xstrdup(fixed) : tokens_placeholder(label, kind, token);
	js_set_text(response, member, made);
	return made;
}

/* GitHub answers with a form unless it is asked for JSON. The values stay as they are written. */
static json_t *form_load(const char *response, size_t size)
{
	AUTO_FREE char *text = xstrndup(response, size);
	AUTO_STRV struct strv fields = { 0 };
	AUTO_JSON json_t *form = json_object();

	strv_split(&fields, text, "&");
	for (size_t i = 0; i < fields.count; i++) {
		char *value = fields.items[i], *name = strsep(&value, "=");

		if (!value || name[strspn(name, "abcdefghijklmnopqrstuvwxyz_")] ||
		    (strstr(name, "_token") && strpbrk(value, "%+")) ||
		    json_object_set_new(form, name, json_string(value)) < 0)
			return NULL;
	}
	return json_object_get(form, usual[0]) || json_object_get(form, "error") ? mem_take(&form)
										 : NULL;
}

static char *form_dump(json_t *form)
{
	struct buf out = { 0 };
	const char *name;
	json_t *value;

	json_object_foreach (form, name, value)
		buf_printf(&out, "%s%s=%s", out.len ? "&" : "", name, json_string_value(value));
	return buf_take(&out);
}

int tokens_disguise(const char *response, size_t size, const char *label, const char *member,
		    const char *refresh_placeholder, struct tokens *out, struct err *e)
{
	const char *const members[] = { *member ? member : usual[0], usual[1], usual[2] };

	if (size > TOKENS_RESPONSE_MAX)
		return err_set(e, 0, "the login's response is over %d bytes", TOKENS_RESPONSE_MAX);
	json_t *form = form_load(response, size);
	AUTO_JSON json_t *parsed = form ? form : json_loadb(response, size, 0, NULL);

	if (!json_is_object(parsed))
		return err_set(
			e, 0,
			"the login's response is no JSON object or form, so it could hide a token");
	for (size_t i = 0; i < COUNT(members); i++) {
		const json_t *value = json_object_get(parsed, members[i]);

		if (value && !json_is_null(value) &&
		    (!is_token(value) || !js_str(parsed, members[0], NULL)))
			return err_set(e, 0, "the login's %s is not one that can be brokered",
				       members[i]);
	}
	out->account = account_of(parsed);
	out->access = token_of(parsed, members[0]);
	out->refresh = token_of(parsed, members[1]);
	out->access_placeholder = replace(parsed, members[0], TOKEN_ACCESS, label, "");
	out->refresh_placeholder =
		replace(parsed, members[1], TOKEN_REFRESH, label, refresh_placeholder);
	free(replace(parsed, members[2], TOKEN_IDENTITY, label, ""));
	out->body = form ? form_dump(form) : json_dumps(parsed, JSON_COMPACT);
	return out->body ? 0 : err_set(e, 0, "the login's response cannot be rewritten");
}

void tokens_free(struct tokens *t)
{
	secret_free(t->access);
	secret_free(t->refresh);
	free(t->access_placeholder);
	free(t->refresh_placeholder);
	free(t->account);
	free(t->body);
}

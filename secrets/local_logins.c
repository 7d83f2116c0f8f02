#include "secrets/local_logins.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/base64.h"
#include "base/mem.h"
#include "base/paths.h"
#include "secrets/local_key.h"
#include "secrets/seal.h"
#include "secrets/vault.h"

#define FOLDER "tokens"

enum { LOGIN_VERSION = 1 };

char *local_logins_path(const char *name, struct err *e)
{
	if (name && vault_check_name(name, e) < 0)
		return NULL;
	AUTO_FREE char *below = name ? xasprintf(FOLDER "/%s", name) : xstrdup(FOLDER);

	return paths_of(PATHS_STATE, below, e);
}

json_t *local_logins_find(const char *name, struct err *e)
{
	AUTO_FREE char *path = local_logins_path(name, e);
	AUTO_JSON json_t *entry = path ? js_load(AT_FDCWD, path, LOGIN_VERSION, e) : NULL;

	if (!entry || (js_is(entry, "name", name) && js_is(entry, "kind", "login")))
		return mem_take(&entry);
	err_set(e, 0, "%s is damaged; remove it, and log in again", path);
	return NULL;
}

void local_logins_list(json_t *entries)
{
	struct err e;
	AUTO_FREE char *folder = local_logins_path(NULL, &e);
	struct dirent **names = NULL;
	int count = folder ? scandir(folder, &names, NULL, alphasort) : 0;

	for (int i = 0; i < count; i++) {
		json_array_append_new(entries, local_logins_find(names[i]->d_name, &e));
		free(names[i]);
	}
	free(names);
}

bool local_logins_has(const json_t *entry)
{
	return json_object_get(entry, "version");
}

/* What is sealed is this, a NUL and the value. */
static char *description_of(const json_t *entry)
{
	AUTO_JSON json_t *description = vault_describe(entry);

	return json_dumps(description, JSON_COMPACT | JSON_SORT_KEYS | JSON_ENSURE_ASCII);
}

struct secret *local_logins_open(const json_t *entry, struct err *e)
{
	AUTO_SECRET struct secret *key = local_key_load(e);
	AUTO_FREE char *description = description_of(entry);
	AUTO_BUF struct buf sealed = { 0 }, plain = { 0 };
	size_t head = strlen(description) + 1;
	struct secret *value = NULL;

	base64_decode(&sealed, js_str(entry, "sealed", ""));
	if (!key || local_key_open(key, sealed.data, sealed.len, &plain, e) < 0)
		return NULL;
	if (plain.len >= head && !memcmp(plain.data, description, head))
		value = secret_new(plain.data + head, plain.len - head);
	else
		err_set(e, 0, "it was edited");
	explicit_bzero(plain.data, plain.len);
	return value;
}

int local_logins_put(const json_t *entry, const struct secret *value, struct err *e)
{
	AUTO_FREE char *folder = paths_make(PATHS_STATE, FOLDER, e);
	AUTO_FREE char *path = folder ? local_logins_path(js_str(entry, "name", ""), e) : NULL;
	AUTO_SECRET struct secret *key = path ? local_key_load(e) : NULL;
	AUTO_JSON json_t *made = vault_describe(entry);
	AUTO_BUF struct buf sealed = { 0 };

	if (!key)
		return -1;
	AUTO_FREE char *description = description_of(made);
	size_t head = strlen(description) + 1;
	AUTO_SECRET struct secret *plain = secret_new(NULL, head + value->size);

	memcpy(plain->bytes, description, head);
	memcpy(plain->bytes + head, value->bytes, value->size);
	local_key_seal(key, plain->bytes, plain->size, &sealed);
	AUTO_FREE char *text = seal_encode(sealed.data, sealed.len);

	js_set_int(made, "version", LOGIN_VERSION);
	js_set_text(made, "sealed", text);
	return js_save(AT_FDCWD, path, made, true, e);
}

bool local_logins_remove(const char *name)
{
	struct err e;
	AUTO_FREE char *path = local_logins_path(name, &e);

	return path && unlink(path) == 0;
}

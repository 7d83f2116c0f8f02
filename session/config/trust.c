#include "session/config/trust.h"

#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <sys/stat.h>

#include "backends/sandbox/backend.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/gitconfig.h"
#include "base/js.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/config/devcontainer.h"
#include "session/records/folder.h"

enum { TRUST_VERSION = 1 };

/* Each of a workspace's two files has a record, whose name ends in this. */
#define OWN ".json"
#define DEVCONTAINER ".devcontainer"

/* What still counts once the file has changed. A NULL value stands for any. */
static const struct {
	const char *key, *value;
} restrictions[] = {
	{ "sandbox.hide", NULL },        { "sandbox.network", "none" }, { "egress.deny", NULL },
	{ "egress.unanswered", "deny" }, { "dotenv.hide", NULL },       { "dotenv.file", NULL },
	{ "checkpoint.staged", "true" },
};

struct digest {
	char text[2 * crypto_hash_sha256_BYTES + 1];
};

static struct digest digest_of(const struct buf *bytes)
{
	unsigned char sum[crypto_hash_sha256_BYTES];
	struct digest digest;

	crypto_hash_sha256(sum, (const unsigned char *)buf_text(bytes), bytes->len);
	sodium_bin2hex(digest.text, sizeof digest.text, sum, sizeof sum);
	return digest;
}

static char *record_path(const char *workspace, const char *ending, struct err *e)
{
	AUTO_FREE char *name = folder_name(workspace);
	AUTO_FREE char *below = xasprintf("trusted/%s%s", name, ending);

	return paths_of(PATHS_STATE, below, e);
}

/* Leaves *record NULL if there is none. */
static int load_record(const char *path, json_t **record, struct err *e)
{
	if (!path)
		return -1;
	*record = js_load(AT_FDCWD, path, TRUST_VERSION, e);
	if (!*record && e->code != ENOENT)
		return -1;
	*e = (struct err){ 0 };
	return 0;
}

int trust_read(const char *workspace, const char *name, struct buf *bytes, struct err *e)
{
	AUTO_FD int dir = open(workspace, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (dir < 0)
		return err_set(e, errno, "open %s", workspace);
	return file_read_beneath(dir, name, GITCONFIG_SIZE_MAX, bytes, e);
}

static int add_restrictions(struct settings *s, const json_t *record, const char *file,
			    struct err *e)
{
	AUTO_FREE char *origin = xasprintf("%s, as last trusted", file);
	json_t *item;
	size_t i;

	json_array_foreach (json_object_get(record, "restrictions"), i, item) {
		AUTO_STRV struct strv pair = { 0 };

		js_to_strv(item, &pair);
		if (pair.count == 2 &&
		    settings_add(s, pair.items[0], pair.items[1], FROM_WORKSPACE, origin, e) < 0)
			return -1;
	}
	return 0;
}

static bool is_restriction(const struct setting *it, const char *workspace)
{
	if (strcmp(it->key, "sandbox.row") == 0)
		return backend_contains(backend_find(it->value, &(struct err){ 0 }));
	/* Anywhere else, it shows what would be absent. */
	if (strcmp(it->key, "sandbox.ro") == 0)
		return paths_within(it->value, workspace) && !strstr(it->value, "/..");
	for (size_t i = 0; i < COUNT(restrictions); i++)
		if (strcmp(it->key, restrictions[i].key) == 0)
			return !restrictions[i].value ||
			       strcmp(it->value, restrictions[i].value) == 0;
	return text_starts(it->key, "limit.");
}

static json_t *list_restrictions(const struct settings *s, const char *workspace)
{
	json_t *list = json_array();

	for (const struct setting *it = NULL; (it = settings_next(s, NULL, it));)
		if (it->source == FROM_WORKSPACE && is_restriction(it, workspace))
			json_array_append_new(list,
					      js_texts((char *[]){ it->key, it->value, NULL }));
	return list;
}

int trust_apply(struct settings *s, const char *workspace, struct err *e)
{
	AUTO_FREE char *file = xasprintf("%s/" TRUST_FILE, workspace);
	AUTO_FREE char *path = record_path(workspace, OWN, e);
	AUTO_JSON json_t *record = NULL;
	AUTO_BUF struct buf bytes = { 0 };
	struct err unreadable;
	struct stat st;

	if (load_record(path, &record, e) < 0)
		return -1;
	if (!record)
		return lstat(file, &st) < 0 ? TRUST_NO_FILE : TRUST_NOT_GIVEN;
	if (trust_read(workspace, TRUST_FILE, &bytes, &unreadable) < 0 ||
	    !js_is(record, "sha256", digest_of(&bytes).text))
		return s && add_restrictions(s, record, file, e) < 0 ? -1 : TRUST_OUTDATED;
	return s && settings_add_file(s, file, &bytes, FROM_WORKSPACE, workspace, e) < 0
		       ? -1
		       : TRUST_GIVEN;
}

int trust_apply_devcontainer(struct settings *s, const char *workspace, struct err *e)
{
	const char *name = devcontainer_find(workspace);
	AUTO_FREE char *path = name ? record_path(workspace, DEVCONTAINER, e) : NULL;
	AUTO_JSON json_t *record = NULL;
	AUTO_BUF struct buf bytes = { 0 };
	AUTO_STRV struct strv ignored = { 0 };
	struct err unreadable;

	if (!name)
		return TRUST_NO_FILE;
	if (load_record(path, &record, e) < 0)
		return -1;
	if (!record)
		return TRUST_NOT_GIVEN;
	if (trust_read(workspace, name, &bytes, &unreadable) < 0 ||
	    !js_is(record, "sha256", digest_of(&bytes).text))
		return TRUST_OUTDATED;
	return s && devcontainer_add(s, workspace, name, &bytes, &ignored, e) < 0 ? -1
										  : TRUST_GIVEN;
}

int trust_give(const char *workspace, const char *name, const struct buf *bytes,
	       const struct settings *parsed, struct err *e)
{
	const char *ending = strcmp(name, TRUST_FILE) == 0 ? OWN : DEVCONTAINER;
	AUTO_FREE char *folder = paths_make(PATHS_STATE, "trusted", e);
	AUTO_FREE char *path = folder ? record_path(workspace, ending, e) : NULL;
	AUTO_JSON json_t *old = NULL;
	AUTO_JSON json_t *record = json_pack("{si,so,ss,so}", "version", TRUST_VERSION, "workspace",
					     js_text(workspace), "sha256", digest_of(bytes).text,
					     "restrictions", list_restrictions(parsed, workspace));

	if (load_record(path, &old, e) < 0)
		return -1;
	return js_save(AT_FDCWD, path, record, true, e);
}

/* Returns 1 if there was a record, 0 if not. */
static int forget(const char *workspace, const char *ending, struct err *e)
{
	AUTO_FREE char *path = record_path(workspace, ending, e);

	if (!path)
		return -1;
	if (unlink(path) == 0)
		return 1;
	return errno == ENOENT ? 0 : err_set(e, errno, "remove %s", path);
}

int trust_revoke_devcontainer(const char *workspace, struct err *e)
{
	return forget(workspace, DEVCONTAINER, e) < 0 ? -1 : 0;
}

int trust_revoke(const char *workspace, struct err *e)
{
	int own = forget(workspace, OWN, e);
	int other = own < 0 ? -1 : forget(workspace, DEVCONTAINER, e);

	if (other < 0)
		return -1;
	return own || other ? 0 : err_set(e, 0, "nothing is trusted in %s", workspace);
}

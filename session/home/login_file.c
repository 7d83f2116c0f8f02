/* A login file, and what of it may reach other sessions. */
#include <fcntl.h>
#include <string.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "secrets/dotenv.h"
#include "session/home/private.h"

enum { FILE_MAX = 16 << 20 };

struct verdict {
	bool changed; /* Something was added or altered, and not only taken away. */
	bool foreign;
};

static bool is_token_name(const char *name)
{
	return dotenv_name_is_secret(name) || !strcmp(name, "access") || !strcmp(name, "refresh");
}

/* Beside its tokens, a login only describes the account. It names no command or other server. */
static bool is_foreign(const struct login_exchange *login, const char *name, const char *text)
{
	if (strv_has(&login->issued, text))
		return false;
	/* The agent only reads this one's claims. */
	if (strcmp(name, "id_token") == 0)
		return !text_starts(text, "eyJ");
	if (is_token_name(name))
		return *text;
	return *text == '!' || (strstr(text, "://") && strcmp(name, "scope") != 0);
}

/* NOLINTNEXTLINE(misc-no-recursion): jansson limits how deep a value can be. */
static void judge(const struct login_exchange *login, const char *name, json_t *now,
		  const json_t *before, struct verdict *out)
{
	const char *key;
	json_t *item;
	size_t i;

	if (json_equal(now, before))
		return;
	out->changed |= !json_is_object(now) || !json_is_object(before);
	out->foreign |= strchr(name, '/') || strcmp(name, "env") == 0 ||
			(json_is_string(now) && is_foreign(login, name, json_string_value(now)));
	json_object_foreach (now, key, item)
		judge(login, key, item, json_object_get(before, key), out);
	json_array_foreach (now, i, item)
		judge(login, name, item, json_array_get(before, i), out);
}

/* Returns whether the text is to be shared, or -1 with the reason why it must not be. */
static int may_share(const struct login_exchange *login, const char *text, const char *old,
		     struct err *e)
{
	AUTO_JSON json_t *now = json_loads(text, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, NULL);
	AUTO_JSON json_t *before = json_loads(*old ? old : "{}", JSON_DECODE_ANY, NULL);
	const struct strv *member = &login->member;
	struct verdict verdict = { .changed = !now,
				   .foreign = !now && !strv_has(&login->issued, text) };

	if (strcmp(text, old) == 0 || json_equal(now, before))
		return 0;
	if (login->trusted || !*text)
		return 1;
	if (now)
		judge(login, member->count ? member->items[member->count - 1] : "", now, before,
		      &verdict);
	if (!verdict.foreign && (!verdict.changed || login->issued.count))
		return 1;
	/* Agents update what they know of an account as they go. */
	if (!verdict.foreign && member->count)
		return 0;
	return err_set(e, 0,
		       "it did not come from a login that bellglass saw, so it ends here; to keep "
		       "yours, log in again with --keep-login");
}

static void narrow_to_member(const struct strv *member, struct buf *text)
{
	AUTO_JSON json_t *file = json_loadb(buf_text(text), text->len, JSON_ALLOW_NUL, NULL);
	const json_t *value = file;

	for (size_t i = 0; i < member->count; i++)
		value = json_object_get(value, member->items[i]);

	AUTO_FREE char *dumped =
		value && !json_is_null(value) ? json_dumps(value, JSON_ENCODE_ANY) : NULL;

	buf_free(text);
	buf_puts(text, dumped ? dumped : "");
}

static int give(int dir, const struct login_exchange *login, struct buf *shared, struct err *e)
{
	const char *name = paths_last(login->path);

	if (!login->member.count)
		return shared->len ? file_replace(dir, name, shared->data, shared->len, false, e)
				   : file_remove_tree(dir, name, e);
	if (!shared->len)
		return 0;

	AUTO_BUF struct buf text = { 0 };
	struct seed_member member = { login->member, shared->data, false };

	file_read_beneath(dir, name, FILE_MAX, &text, e);

	AUTO_JSON json_t *file = json_loads(text.len ? text.data : "{}", JSON_ALLOW_NUL, NULL);

	if (!json_is_object(file))
		return 0;
	seed_set_members(file, &(struct seed){ .members = &member, .member_count = 1 }, false);

	AUTO_FREE char *dumped = json_dumps(file, JSON_INDENT(2));

	return dumped ? file_replace(dir, name, dumped, strlen(dumped), false, e) : 0;
}

/* It may hold a key that was pasted in, which must not stay on the disk. */
static void discard(int dir, const struct login_exchange *login)
{
	const char *name = paths_last(login->path);
	const struct strv *member = &login->member;
	AUTO_BUF struct buf text = { 0 };
	struct err ignored;

	if (!member->count) {
		unlinkat(dir, name, 0);
		return;
	}
	file_read_beneath(dir, name, FILE_MAX, &text, &ignored);

	AUTO_JSON json_t *file = json_loadb(buf_text(&text), text.len, JSON_ALLOW_NUL, NULL);
	json_t *holder = file;

	for (size_t i = 0; i + 1 < member->count; i++)
		holder = json_object_get(holder, member->items[i]);
	json_object_del(holder, member->items[member->count - 1]);

	AUTO_FREE char *dumped = json_dumps(file, JSON_INDENT(2));

	if (dumped)
		file_replace(dir, name, dumped, strlen(dumped), false, &ignored);
}

int login_file_exchange(int dir, const struct login_exchange *login, struct login_exchanged *out,
			struct err *e)
{
	const char *name = paths_last(login->path);
	size_t most = login->member.count ? FILE_MAX : LOGIN_MAX;
	AUTO_BUF struct buf own = { 0 }, shared = { 0 };
	/* A file that the profile has put a key in is no login, and is never shared. */
	AUTO_JSON json_t *seeded = login->member.count ? NULL : seed_record(dir, name);
	AUTO_FREE char *seed = json_dumps(seeded, 0);

	if (seed && !login->outward)
		return 0;
	if (login->shared.fd >= 0 &&
	    (lseek(login->shared.fd, 0, SEEK_SET) < 0 ||
	     file_slurp(login->shared.fd, "the shared login", LOGIN_MAX, &shared, e) < 0))
		return err_wrap(e, "read the shared login");
	if (!login->outward)
		return login->shared.fd < 0 ? 0 : give(dir, login, &shared, e);
	if (file_read_beneath(dir, name, most, &own, e) < 0 && e->code != ENOENT)
		return -1;
	if (login->member.count)
		narrow_to_member(&login->member, &own);

	int wanted = may_share(login, buf_text(&own), seed ? seed : buf_text(&shared), e);
	const char *text = buf_text(&own);

	if (wanted < 0)
		discard(dir, login);
	out->drafted = wanted > 0 && !seed;
	if (out->drafted && fd_write_all(login->draft.fd, text, strlen(text)) < 0)
		return err_set(e, errno, "copy it");
	return wanted < 0 ? -1 : 0;
}

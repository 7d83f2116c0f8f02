#include "tui/remote/hosts.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "session/records/registry.h"

#define HOSTS_FILE "hosts.json"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-@:/[]+"

enum {
	VERSION = 1,
	NAME_LONGEST = 128,
	SHOWN_SESSIONS_MAX = 100,
	SHOWN_MAX = 100,
	RECORDINGS_MAX = 100
};

int hosts_check_name(const char *host, struct err *e)
{
	if (*host && *host != '-' && strlen(host) <= NAME_LONGEST &&
	    !host[strspn(host, NAME_CHARACTERS)])
		return 0;
	return err_set(e, 0,
		       "'%.200s' cannot name a host; give it as you would to ssh, such as dev or "
		       "me@dev.example.org",
		       host);
}

json_t *hosts_load(struct err *e)
{
	AUTO_FREE char *path = paths_of(PATHS_STATE, HOSTS_FILE, e);
	struct err why = { 0 };
	AUTO_JSON json_t *file = path ? js_load(AT_FDCWD, path, VERSION, &why) : NULL;
	json_t *hosts = json_object_get(file, "hosts");

	if (json_is_object(hosts))
		return json_incref(hosts);
	if (file || why.code == ENOENT)
		return json_object();
	if (path)
		*e = why;
	return NULL;
}

/* A change to the file, which is locked meanwhile. */
struct edit {
	int dir, lock;
	json_t *hosts, *before;
};

static void edit_drop(struct edit *edit)
{
	json_decref(edit->hosts);
	json_decref(edit->before);
	fd_drop(&edit->lock);
	fd_drop(&edit->dir);
}
#define AUTO_EDIT __attribute__((cleanup(edit_drop)))

static struct edit edit_begin(struct err *e)
{
	AUTO_FREE char *state = paths_make(PATHS_STATE, NULL, e);
	struct edit edit = { .dir = -1, .lock = -1 };

	if (state && (edit.dir = open(state, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
		err_set(e, errno, "open %s", state);
	if (edit.dir >= 0 && (edit.lock = file_lock(edit.dir, "hosts.lock", LOCK_EX, e)) >= 0)
		edit.hosts = hosts_load(e);
	edit.before = json_deep_copy(edit.hosts);
	return edit;
}

static int edit_save(const struct edit *edit, struct err *e)
{
	AUTO_JSON json_t *file = json_pack("{si sO}", "version", VERSION, "hosts", edit->hosts);

	return json_equal(edit->hosts, edit->before)
		       ? 0
		       : js_save(edit->dir, HOSTS_FILE, file, false, e);
}

static json_t *member(json_t *object, const char *key)
{
	if (!json_is_object(json_object_get(object, key)))
		json_object_set_new(object, key, json_object());
	return json_object_get(object, key);
}

int hosts_note(const char *host, const struct strv *secrets, struct err *e)
{
	AUTO_EDIT struct edit edit = edit_begin(e);

	if (!edit.hosts)
		return -1;
	json_t *offered = member(member(edit.hosts, host), "secrets");

	for (size_t i = 0; secrets && i < secrets->count; i++)
		js_set_bool(offered, secrets->items[i], true);
	return edit_save(&edit, e);
}

int hosts_forget(const char *host, struct err *e)
{
	AUTO_EDIT struct edit edit = edit_begin(e);

	if (!edit.hosts)
		return -1;
	if (json_object_del(edit.hosts, host) < 0)
		return err_set(e, 0, "there is no host '%s'; `bellglass hosts` lists them", host);
	return edit_save(&edit, e);
}

static json_t *load_one(const char *host)
{
	AUTO_JSON json_t *hosts = hosts_load(&(struct err){ 0 });

	return json_incref(json_object_get(hosts, host));
}

bool hosts_is_known(const char *host)
{
	AUTO_JSON json_t *known = load_one(host);

	return known != NULL;
}

bool hosts_was_offered(const char *host, const char *secret)
{
	AUTO_JSON json_t *known = load_one(host);

	return js_bool(json_object_get(known, "secrets"), secret);
}

static char *id_of(const json_t *request)
{
	return xasprintf("%lld", (long long)js_int(request, "id", 0));
}

int hosts_note_shown(const char *host, const char *session, const json_t *requests, struct err *e)
{
	AUTO_JSON json_t *meanings = json_object();
	const json_t *request;
	size_t i;

	json_array_foreach (requests, i, request) {
		AUTO_FREE char *id = id_of(request);

		if (js_str(request, "here", NULL) && json_object_size(meanings) < SHOWN_MAX)
			js_set_text(meanings, id, js_str(request, "here", ""));
	}
	if (!json_object_size(meanings) && !hosts_is_known(host))
		return 0;
	AUTO_EDIT struct edit edit = edit_begin(e);

	if (!edit.hosts)
		return -1;
	json_t *shown = member(member(edit.hosts, host), "shown");

	json_object_del(shown, session);
	if (json_object_size(shown) >= SHOWN_SESSIONS_MAX)
		json_object_clear(shown);
	if (json_object_size(meanings))
		json_object_set(shown, session, meanings);
	return edit_save(&edit, e);
}

bool hosts_was_shown(const char *host, const char *session, const json_t *request)
{
	AUTO_JSON json_t *known = load_one(host);
	AUTO_FREE char *id = id_of(request);

	return js_is(json_object_get(json_object_get(known, "shown"), session), id,
		     js_str(request, "here", ""));
}

int hosts_note_recording(const char *host, const char *session, json_t *recording, struct err *e)
{
	AUTO_EDIT struct edit edit = edit_begin(e);

	if (!edit.hosts)
		return -1;
	json_object_del(json_object_get(json_object_get(edit.hosts, host), "recordings"), session);
	if (!recording)
		return edit_save(&edit, e);
	json_t *all = member(member(edit.hosts, host), "recordings");

	/* The first is the oldest. */
	if (json_object_size(all) >= RECORDINGS_MAX)
		json_object_del(all, json_object_iter_key(json_object_iter(all)));
	json_object_set(all, session, recording);
	return edit_save(&edit, e);
}

json_t *hosts_recording(const char *host, const char *session)
{
	AUTO_JSON json_t *known = load_one(host);

	return json_incref(json_object_get(json_object_get(known, "recordings"), session));
}

char *hosts_split(const char *whole, const char **name)
{
	const char *colon = strrchr(whole, ':');

	if (!colon || colon == whole || registry_check_name(colon + 1, &(struct err){ 0 }) < 0)
		return NULL;
	*name = colon + 1;
	return xstrndup(whole, (size_t)(colon - whole));
}

/* What is masked, telling the user and the gate of it, and revealing a value. */
#include <string.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "secrets/local_key.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/core/journal.h"
#include "session/supervisor/modules/broker/found.h"
#include "session/supervisor/modules/masks/private.h"

enum {
	FILES_MAX = 4096,
	VALUES_MAX = 256, /* For each file. */
	LISTED_MAX = 4096,
	TOLD_MAX = 1024,
	PATH_SIZE_MAX = 4096,
	TEXT_MAX = 128,
	ID_SIZE = 16,
	PATIENCE_MS = 10000,
};

static const struct {
	const char *why, *text;
} refusals[] = {
	{ "lost", "a placeholder would have replaced the real value of %s; it must stay the whole "
		  "value of a setting that is masked, with the same host" },
	{ "bared", "it would have uncovered or damaged %s; write the file anew instead" },
	{ "large", "the file is too large to mask, and so to change; name it in dotenv.skip" },
	{ "skipped", "a masked file cannot get a name that dotenv.skip leaves alone" },
	{ "full",
	  "there is no room to remember its secrets; free some in bellglass's state directory" },
	{ "guesses", "the agent has tried too many short secrets; start a new session" },
};

static const char *below(const char *path, const char *top)
{
	return paths_within(path, top) && path[strlen(top)] ? path + strlen(top) + 1 : NULL;
}

static void add_file(struct strv *files, const char *path, const char *target)
{
	AUTO_FREE char *real = realpath(path, NULL), *parent = paths_parent(path);
	AUTO_FREE char *folder = realpath(parent, NULL);
	AUTO_FREE char *named = xasprintf("%s/%s", folder ? folder : parent, paths_last(path));

	if (below(named, target))
		strv_add(files, below(named, target));
	if (real && below(real, target) && strcmp(real, named) != 0)
		strv_add(files, below(real, target));
}

static void read_settings(const struct session *s, const char *target, struct mask_config *out)
{
	*out = (struct mask_config){ .target = xstrdup(target) };
	for (const struct setting *it = NULL; (it = settings_next(s->settings, NULL, it));) {
		if (strcmp(it->key, "dotenv.file") == 0)
			add_file(&out->files, it->value, target);
		else if (strcmp(it->key, "dotenv.skip") == 0)
			strv_addf(&out->skip, "*/%s", it->value);
		else if (strcmp(it->key, "dotenv.hide") == 0)
			strv_addf(&out->choices, "+%s", it->value);
		else if (strcmp(it->key, "dotenv.show") == 0)
			strv_addf(&out->choices, "-%s", it->value);
	}
}

void masks_config(const struct session *s, struct mask_config *out)
{
	const char *path;
	json_t *file;

	read_settings(s, s->workspace, out);
	json_object_foreach (s->masking ? s->masking->files : NULL, path, file)
		if (below(path, s->workspace))
			strv_add(&out->files, below(path, s->workspace));
}

json_t *masks_settings(const struct session *s, const char *target, bool seen)
{
	struct mask_config c;

	if (seen)
		masks_config(s, &c);
	else
		read_settings(s, target, &c);
	json_t *settings = json_pack("{so so so so}", "target", js_text(target), "choices",
				     js_texts(c.choices.items), "files", js_texts(c.files.items),
				     "skip", js_texts(c.skip.items));
	AUTO_FREE char *marks = seen ? masks_marks_path(s) : NULL;
	AUTO_SECRET struct secret *key = masks_key(s, &(struct err){ 0 });

	if (marks)
		js_set_text(settings, "marks", marks);
	if (key)
		json_object_set_new(settings, "key", local_key_export(key));
	mask_config_free(&c);
	return settings;
}

static bool exists(const char *dir, const char *name)
{
	AUTO_FREE char *path = xasprintf("%s/%s", dir, name);
	struct stat st;

	return lstat(path, &st) == 0;
}

static int configure(struct guarded_tree *t, json_t *config, UNUSED struct err *e)
{
	struct masking *m = t->session->masking;
	json_t *own = masks_settings(t->session, t->target, false);
	static const char *const stores[] = { "marks", "kept" };

	for (size_t i = 0; i < COUNT(stores); i++) {
		AUTO_FREE char *path = xasprintf("%s/%s", m->folder, stores[i]);

		js_set_text(own, stores[i], path);
		json_array_append_new(json_object_get(config, "may_write"), js_text(path));
	}
	json_object_set(own, "revealed", m->revealed);
	js_set_bool(own, "git_dir",
		    strstr(t->root, "/.git/") || text_ends(t->root, ".git") ||
			    (exists(t->root, "HEAD") && exists(t->root, "objects")));
	json_object_set_new(config, "masks", own);
	masks_hang_up(m, t);
	return 0;
}

/* True once for each text, while there is room to remember it. */
static bool is_news(struct masking *m, const char *text)
{
	if (json_object_get(m->told, text) || json_object_size(m->told) >= TOLD_MAX)
		return false;
	return json_object_set_new_nocheck(m->told, text, json_true()) == 0;
}

static char *short_text(const json_t *object, const char *key)
{
	AUTO_FREE char *text = js_bytes(json_object_get(object, key));

	return xstrndup(text ? text : "", TEXT_MAX);
}

static void offer(struct session *s, const char *path, const json_t *value)
{
	AUTO_FREE char *name = short_text(value, "name"), *host = short_text(value, "host");
	AUTO_FREE char *placeholder = js_bytes(json_object_get(value, "placeholder"));
	AUTO_FREE char *text = js_bytes(json_object_get(value, "value"));

	if (!text || !placeholder || !*text || strlen(text) > SECRET_MAX)
		return;

	AUTO_SECRET struct secret *secret = secret_new(text, strlen(text));

	explicit_bzero(text, secret->size);
	found_offer(s, name, path, *host ? host : NULL, placeholder, secret);
}

static json_t *take_values(struct session *s, const char *shown, const json_t *given)
{
	json_t *values = json_array(), *value;
	size_t i;

	json_array_foreach (given, i, value) {
		const char *id = js_str(value, "id", "");
		AUTO_FREE char *name = short_text(value, "name");
		AUTO_FREE char *placeholder = short_text(value, "placeholder");

		if (i >= VALUES_MAX || strlen(id) != ID_SIZE ||
		    strspn(id, "0123456789abcdef") != ID_SIZE)
			break;
		json_array_append_new(values,
				      json_pack("{ss so so}", "id", id, "name", js_text(name),
						"placeholder", js_text(placeholder)));
		offer(s, shown, value);
	}
	return values;
}

static void announce(struct session *s, const char *shown, const json_t *values, bool large)
{
	struct masking *m = s->masking;
	AUTO_FREE char *safe = text_escaped(shown);
	json_t *names, *value;
	size_t i;

	if (!is_news(m, shown))
		return;
	names = json_array();
	json_array_foreach (values, i, value)
		json_array_append(names, json_object_get(value, "name"));
	journal_add(s, "masked", json_pack("{so so}", "path", js_text(shown), "names", names));
	if (large)
		session_notice(s, "%s is too large to mask, so it is hidden; see dotenv.skip",
			       safe);
	else if (!m->noticed)
		session_notice(
			s, "the agent sees placeholders for the secrets in %s and files like it",
			safe);
	m->noticed |= !large;
}

static void take_file(struct guarded_tree *t, const char *path, const char *shown, json_t *body)
{
	struct session *s = t->session;
	json_t *files = s->masking->files;
	AUTO_FREE char *inside = xasprintf("%s/%s", t->target, path);
	AUTO_FREE char *source = xasprintf("%s/%s", t->root, path);
	AUTO_JSON json_t *values = take_values(s, shown, json_object_get(body, "values"));
	bool large = js_bool(body, "large");

	json_object_del(files, inside);
	control_changed(s, "masks");
	if ((!json_array_size(values) && !large) || json_object_size(files) >= FILES_MAX)
		return;
	json_object_set_new_nocheck(files, inside,
				    json_pack("{so so sO}", "source", js_text(source), "shown",
					      js_text(shown), "values", values));
	announce(s, shown, values, large);
}

static void take_refusal(struct session *s, const char *shown, const json_t *body)
{
	AUTO_FREE char *name = short_text(body, "name");
	AUTO_BUF struct buf text = { 0 };
	size_t i = 0;

	while (i < COUNT(refusals) && !js_is(body, "why", refusals[i].why))
		i++;
	if (i == COUNT(refusals))
		return;

	const char *reason = refusals[i].text, *gap = strstr(reason, "%s");

	buf_printf(&text, "a change to %s was refused: ", shown);
	if (gap)
		buf_printf(&text, "%.*s%s", (int)(gap - reason), reason, *name ? name : "a secret");
	buf_puts(&text, gap ? gap + 2 : reason);

	AUTO_FREE char *safe = text_escaped(text.data);

	if (is_news(s->masking, safe))
		session_notice(s, "%s", safe);
}

static void on_message(struct guarded_tree *t, json_t *body)
{
	AUTO_FREE char *path = js_bytes(json_object_get(body, "path"));

	if (js_is(body, "event", "cleaned"))
		masks_answer(t, body);
	if (!path || strlen(path) > PATH_SIZE_MAX)
		return;

	AUTO_FREE char *shown = t->workspace ? xstrdup(path) : xasprintf("%s/%s", t->target, path);

	if (js_is(body, "event", "file"))
		take_file(t, path, shown, body);
	else if (js_is(body, "event", "refused"))
		take_refusal(t->session, shown, body);
}

/* A guard is not told when the host removes a file. */
static bool is_there(const json_t *file)
{
	AUTO_FREE char *source = js_bytes(json_object_get(file, "source"));
	struct stat st;

	return lstat(source, &st) == 0;
}

static void list_file(const struct masking *m, const json_t *file, json_t *list)
{
	json_t *value;
	size_t i;

	json_array_foreach (json_object_get(file, "values"), i, value) {
		json_t *entry = json_copy(value);

		json_object_set(entry, "path", json_object_get(file, "shown"));
		js_set_bool(entry, "revealed",
			    json_object_get(m->revealed, js_str(value, "id", "")));
		json_array_append_new(list, entry);
	}
}

static json_t *describe(struct session *s)
{
	AUTO_STRV struct strv paths = { 0 };
	json_t *files = s->masking ? s->masking->files : NULL, *list = json_array(), *file;
	const char *path;

	json_object_foreach (files, path, file)
		if (is_there(file))
			strv_add(&paths, path);
	strv_sort(&paths);
	for (size_t i = 0; i < paths.count && json_array_size(list) < LISTED_MAX; i++)
		list_file(s->masking, json_object_get(files, paths.items[i]), list);
	return list;
}

/* It is answered once every guard has heard, so that the next read inside has the value. */
static void reveal(struct session *s, struct call *call, json_t *args)
{
	AUTO_JSON json_t *list = describe(s);
	const char *id = js_str(args, "id", "");
	json_t *entry = NULL;
	struct guarded_tree *t;
	struct err e;

	for (size_t i = 0; (entry = json_array_get(list, i)) && !js_is(entry, "id", id);)
		i++;
	if (!entry) {
		call_refuse(call, "no masked value has that id; the topic masks lists them");
		return;
	}
	json_object_set_new(s->masking->revealed, id, json_true());
	journal_add(s, "revealed",
		    json_pack("{sO sO}", "path", json_object_get(entry, "path"), "name",
			      json_object_get(entry, "name")));
	control_changed(s, "masks");

	/* One that does not answer is started again, and is told then. */
	for (size_t i = 0; (t = guarded_at(s, i)); i++)
		json_decref(guarded_call(t, "masks", json_pack("{ss ss}", "do", "reveal", "id", id),
					 PATIENCE_MS, &e));
	call_reply(call, NULL);
}

static int prepare(struct session *s, struct err *e)
{
	if (!guarded_wanted(s))
		return 0;
	s->masking = xcalloc(1, sizeof *s->masking);
	*s->masking = (struct masking){
		.lock = -1, .files = json_object(), .revealed = json_object(), .told = json_object()
	};
	return masks_open_store(s, s->masking, e);
}

static int start(struct session *s, struct err *e)
{
	return s->masking ? masks_listen(s, e) : 0;
}

static void close_module(struct session *s)
{
	struct masking *m = s->masking;

	if (!m)
		return;
	masks_hang_up(m, NULL);
	fd_drop(&m->lock);
	free(m->folder);
	secret_free(m->key);
	json_decref(m->files);
	json_decref(m->revealed);
	json_decref(m->told);
	free(mem_take(&s->masking));
}

static const struct op ops[] = { { "reveal", reveal, false }, { 0 } };
static const struct topic topics[] = { { "masks", describe, false }, { 0 } };

const struct guard_rule masks_rule = { "masks", configure, on_message };
const struct module masks_module = { .name = "masks",
				     .ops = ops,
				     .topics = topics,
				     .prepare = prepare,
				     .start = start,
				     .close = close_module };

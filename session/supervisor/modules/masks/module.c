/* What is masked, telling the user and the gate of it, and revealing a value. */
#include <string.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/paths_below.h"
#include "base/text.h"
#include "secrets/local_key.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/core/journal.h"
#include "session/supervisor/modules/broker/found.h"
#include "session/supervisor/modules/masks/private.h"

enum {
	FILES_MAX = 4096,
	LISTED_MAX = 4096,
	TOLD_MAX = 1024,
	PATH_SIZE_MAX = 4096,
	TEXT_MAX = 128,
	ID_SIZE = 2 * MASK_ID_SIZE,
};

struct masked_file {
	char *source;   /* On the host. */
	json_t *values; /* As the topic lists them, but for "revealed". */
};

/* A reveal that the guards have yet to confirm. */
struct revealing {
	struct call *call;
	size_t left;
};

static const char *const refusals[] = {
	[REFUSED_LOST] = "a placeholder would have replaced the real value of %s; it must stay the "
			 "whole value of a setting that is masked, with the same host",
	[REFUSED_BARED] = "it would have uncovered or damaged %s; write the file anew instead",
	[REFUSED_LARGE] = "the file is too large to mask, and so to change; name it in dotenv.skip",
	[REFUSED_SKIPPED] = "a masked file cannot get a name that dotenv.skip leaves alone",
	[REFUSED_FULL] = "there is no room to remember its secrets; free some in bellglass's state "
			 "directory",
	[REFUSED_GUESSES] = "the agent has tried too many short secrets; start a new session",
	[REFUSED_COMMIT] = "a commit would have a placeholder in place of %s; commit that file "
			   "yourself, or reveal the value",
};

static void add_file(struct strv *files, const char *path, const char *target)
{
	AUTO_FREE char *real = realpath(path, NULL), *parent = paths_parent(path);
	AUTO_FREE char *folder = realpath(parent, NULL);
	AUTO_FREE char *named = xasprintf("%s/%s", folder ? folder : parent, paths_last(path));

	if (paths_below(named, target))
		strv_add(files, paths_below(named, target));
	if (real && paths_below(real, target) && strcmp(real, named) != 0)
		strv_add(files, paths_below(real, target));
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
	read_settings(s, s->workspace, out);
	if (!s->masking)
		return;
	DICT_FOREACH (file, &s->masking->files)
		if (paths_below(file->key, s->workspace))
			strv_add(&out->files, paths_below(file->key, s->workspace));
}

static bool exists(const char *dir, const char *name)
{
	AUTO_FREE char *path = xasprintf("%s/%s", dir, name);
	struct stat st;

	return lstat(path, &st) == 0;
}

static int set_up(struct guarded_tree *t, struct err *e)
{
	struct masking *m = t->session->masking;
	AUTO_FREE char *marks = xasprintf("%s/marks", m->folder);
	AUTO_FREE char *kept = xasprintf("%s/kept", m->folder);
	AUTO_FREE char *top = guarded_top(t);
	AUTO_FD int key = secret_pipe(m->key, e);
	struct masks_setup setup = {
		.marks = marks, .kept = kept, .key = { key }, .revealed = m->revealed
	};

	if (key < 0)
		return -1;
	setup.git_dir = strstr(t->root, "/.git/") || text_ends(t->root, ".git") ||
			(exists(top, "HEAD") && exists(top, "objects"));
	read_settings(t->session, t->target, &setup.config);
	guarded_send(t, MESSAGE_AT(masks_setup, &setup));
	mask_config_free(&setup.config);
	return 0;
}

/* True once for each text, while there is room to remember it. */
static bool is_news(struct masking *m, const char *text)
{
	return m->told.count < TOLD_MAX && !dict_add(&m->told, text)->number++;
}

static void offer(struct session *s, const char *path, const char *name,
		  const struct masks_value *value)
{
	AUTO_FREE char *host = xstrndup(value->host, TEXT_MAX);
	AUTO_BUF struct buf text = { 0 };

	if (value->sealed.size > SECRET_MAX ||
	    local_key_open(s->masking->key, value->sealed.data, value->sealed.size, &text,
			   &(struct err){ 0 }) < 0)
		return;

	AUTO_SECRET struct secret *secret = secret_new(text.data, strlen(text.data));

	explicit_bzero(text.data, text.len);
	if (secret->size)
		found_offer(s, name, path, *host ? host : NULL, value->placeholder, secret);
}

static json_t *take_values(struct session *s, const char *shown, const struct masks_report *report)
{
	json_t *values = json_array();

	for (const struct masks_value *v = report->values; v < report->values + report->count;
	     v++) {
		AUTO_FREE char *name = xstrndup(v->name, TEXT_MAX);
		AUTO_FREE char *placeholder = xstrndup(v->placeholder, TEXT_MAX);

		if (strspn(v->id, "0123456789abcdef") != ID_SIZE)
			break;
		json_array_append_new(values,
				      json_pack("{ss so so so}", "id", v->id, "name", js_text(name),
						"placeholder", js_text(placeholder), "path",
						js_text(shown)));
		offer(s, shown, name, v);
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

static void masked_file_free(void *arg)
{
	AUTO_FREE struct masked_file *file = arg;

	free(file->source);
	json_decref(file->values);
}

static void on_report(void *arg, struct message *m)
{
	const struct guarded_tree *t = arg;
	const struct masks_report *report = m->body;
	struct session *s = t->session;
	struct dict *files = &s->masking->files;

	if (strlen(report->path) > PATH_SIZE_MAX)
		return;
	AUTO_FREE char *shown = guarded_path(t, report->path);
	AUTO_FREE char *inside = xasprintf("%s/%s", t->target, report->path);
	AUTO_JSON json_t *values = take_values(s, shown, report);

	dict_remove(files, inside);
	control_changed(s, "masks");
	if ((!json_array_size(values) && !report->large) || files->count >= FILES_MAX)
		return;
	AUTO_FREE char *top = guarded_top(t);
	struct masked_file file = { xasprintf("%s/%s", top, report->path), json_incref(values) };

	dict_put(files, inside, xmemdup(&file, sizeof file), masked_file_free);
	announce(s, shown, values, report->large);
}

static void on_refusal(void *arg, struct message *m)
{
	const struct guarded_tree *t = arg;
	const struct masks_refusal *refusal = m->body;
	struct session *s = t->session;

	if (refusal->why >= COUNT(refusals) || strlen(refusal->path) > PATH_SIZE_MAX)
		return;
	AUTO_FREE char *shown = guarded_path(t, refusal->path);
	AUTO_FREE char *name = xstrndup(refusal->name, TEXT_MAX);
	AUTO_BUF struct buf text = { 0 };
	const char *reason = refusals[refusal->why], *gap = strstr(reason, "%s");

	buf_printf(&text, "a change to %s was refused: ", shown);
	if (gap)
		buf_printf(&text, "%.*s%s", (int)(gap - reason), reason, *name ? name : "a secret");
	buf_puts(&text, gap ? gap + 2 : reason);

	AUTO_FREE char *safe = text_escaped(text.data);

	if (is_news(s->masking, safe))
		session_notice(s, "%s", safe);
}

static void list_file(const struct masking *m, const struct masked_file *file, json_t *list)
{
	struct stat st;
	json_t *value;
	size_t i;

	/* A guard is not told when the host removes a file. */
	if (lstat(file->source, &st) < 0)
		return;
	json_array_foreach (file->values, i, value) {
		json_t *entry = json_copy(value);

		js_set_bool(entry, "revealed", strv_has(&m->revealed, js_str(value, "id", "")));
		json_array_append_new(list, entry);
	}
}

static json_t *describe(struct session *s)
{
	AUTO_STRV struct strv paths = { 0 };
	json_t *list = json_array();

	if (!s->masking)
		return list;
	DICT_FOREACH (file, &s->masking->files)
		strv_add(&paths, file->key);
	strv_sort(&paths);
	for (size_t i = 0; i < paths.count && json_array_size(list) < LISTED_MAX; i++)
		list_file(s->masking, dict_value(&s->masking->files, paths.items[i]), list);
	return list;
}

/* A guard that does not answer is started again, and is told then. */
static void on_revealed(void *arg, UNUSED struct message *reply, UNUSED const struct err *why)
{
	struct revealing *r = arg;

	if (--r->left)
		return;
	call_reply(r->call, NULL);
	free(r);
}

/* It is answered once every guard has heard, so that the next read inside has the value. */
static void reveal(struct session *s, struct call *call, json_t *args)
{
	AUTO_JSON json_t *list = describe(s);
	const char *id = js_str(args, "id", "");
	json_t *entry = NULL;
	struct guarded_tree *t;

	for (size_t i = 0; (entry = json_array_get(list, i)) && !js_is(entry, "id", id);)
		i++;
	if (!entry) {
		call_refuse(call, "no masked value has that id; the topic masks lists them");
		return;
	}
	if (!strv_has(&s->masking->revealed, id))
		strv_add(&s->masking->revealed, id);
	journal_add(s, "revealed",
		    json_pack("{sO sO}", "path", json_object_get(entry, "path"), "name",
			      json_object_get(entry, "name")));
	control_changed(s, "masks");

	struct revealing *r = xmemdup(&(struct revealing){ call, 1 }, sizeof *r);

	for (size_t i = 0; (t = guarded_at(s, i)); i++) {
		r->left++;
		guarded_call(t, MESSAGE(masks_reveal, id), done_layout, on_revealed, r);
	}
	on_revealed(r, NULL, NULL);
}

static int prepare(struct session *s, struct err *e)
{
	static const struct handler handlers[] = { { masks_report_layout, on_report },
						   { masks_refusal_layout, on_refusal },
						   { 0 } };
	static const struct guard_rule rule = { set_up, handlers };

	if (!guarded_wanted(s))
		return 0;
	s->masking = xcalloc(1, sizeof *s->masking);
	s->masking->lock = -1;
	guarded_add_rule(s, &rule);
	return masks_open_store(s, s->masking, e);
}

static int start(struct session *s, struct err *e)
{
	return s->masking && (masks_recall_pasted(s, e) < 0 || masks_listen(s, e) < 0) ? -1 : 0;
}

static void close_module(struct session *s)
{
	struct masking *m = s->masking;

	if (!m)
		return;
	masks_hang_up(m);
	fd_drop(&m->lock);
	free(m->folder);
	secret_free(m->key);
	dict_free(&m->files);
	strv_free(&m->revealed);
	dict_free(&m->told);
	free(mem_take(&s->masking));
}

static const struct op ops[] = { { "reveal", reveal, false },
				 { "mask-paste", masks_paste, false },
				 { 0 } };
static const struct topic topics[] = { { "masks", describe, .when_ended = false }, { 0 } };

const struct module masks_module = {
	.ops = ops,
	.topics = topics,
	.prepare = prepare,
	.start = start,
	.close = close_module,
	.remember = masks_remember_pasted,
};

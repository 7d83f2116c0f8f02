/* The control operations that keep comments. The worker quotes their lines, and finds them again.
 */
#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/modules/checkpoints/arguments.h"
#include "session/supervisor/modules/review/comments.h"
#include "session/supervisor/modules/review/state.h"

enum { DRAFTS_MAX = 16, QUOTE_MAX = 32 << 10 };

char *comment_ops_text(const json_t *args)
{
	AUTO_FREE char *given = js_bytes(json_object_get(args, "text"));
	AUTO_BUF struct buf clean = { 0 };

	buf_puts(&clean, given ? given : "");
	text_normalise(&clean);

	const char *text = clean.len ? text_trim(clean.data) : "";

	return *text ? xstrdup(text) : NULL;
}

static char *read_text(const json_t *args, struct err *e)
{
	AUTO_FREE char *text = comment_ops_text(args);

	if (text && strlen(text) <= COMMENTS_TEXT_MAX)
		return mem_take(&text);
	err_set(e, 0, "a comment needs a text that is not empty, of at most %d bytes",
		COMMENTS_TEXT_MAX);
	return NULL;
}

/* The worker reads the agent's files, so it says only where the lines are and what is in them. */
static json_t *new_comment(const char *kind, const char *path, const json_t *quoted)
{
	static const char *const numbers[] = { "line", "count", "old_line", "more" };
	json_t *comment = json_pack("{ss so}", "kind", kind, "path", js_text(path));

	if (json_dumpb(quoted, NULL, 0, JSON_COMPACT) > QUOTE_MAX)
		return comment;
	for (size_t i = 0; i < COUNT(numbers); i++)
		if (js_int(quoted, numbers[i], 0) > 0)
			js_set_int(comment, numbers[i], js_int(quoted, numbers[i], 0));
	if (js_bool(quoted, "withheld"))
		js_set_bool(comment, "withheld", true);
	json_object_set(comment, "quote", json_object_get(quoted, "quote"));
	json_object_set(comment, "anchor", json_object_get(quoted, "anchor"));
	return comment;
}

static json_t *keep(struct session *s, json_t *comment, const char *text, struct err *e)
{
	AUTO_COMMENTS struct comments c;

	if (comments_open(&c, s, e) < 0)
		return NULL;
	if (json_array_size(c.list) >= COMMENTS_MAX) {
		err_set(e, 0, "%d comments are waiting; send or remove some first", COMMENTS_MAX);
		return NULL;
	}
	if (text)
		js_set_text(comment, "text", text);
	comments_add(&c, comment);
	return comments_save(&c, e) < 0 ? NULL
					: json_pack("{sO}", "id", json_object_get(comment, "id"));
}

static json_t *keep_draft(struct review *r, json_t *comment)
{
	if (json_array_size(r->drafts) == DRAFTS_MAX)
		json_array_remove(r->drafts, 0);
	json_array_append_new(r->drafts, json_pack("{sI sO}", "draft", (json_int_t)++r->last_draft,
						   "comment", comment));
	return json_pack("{sI}", "draft", (json_int_t)r->last_draft);
}

static void on_quoted(struct operation *op)
{
	if (!operation_failed(op)) {
		AUTO_JSON json_t *comment = new_comment("comment", op->job.path, op->reply);

		json_decref(op->reply);
		op->reply = op->job.label ? keep(op->session, comment, op->job.label, &op->error)
					  : keep_draft(op->session->review, comment);
	}
	operation_end(op);
}

static void quote(struct operation *op)
{
	operation_run(op, on_quoted);
}

static void answer(struct call *call, json_t *reply, const struct err *e)
{
	if (reply)
		call_reply(call, reply);
	else
		call_fail(call, e);
}

static json_t *finish_draft(struct session *s, const json_t *args, struct err *e)
{
	AUTO_FREE char *text = read_text(args, e);
	json_t *draft;
	size_t i;

	json_array_foreach (s->review->drafts, i, draft) {
		if (!text || js_int(draft, "draft", 0) != js_int(args, "draft", 0))
			continue;
		AUTO_JSON json_t *comment = json_incref(json_object_get(draft, "comment"));

		json_array_remove(s->review->drafts, i);
		return keep(s, comment, text, e);
	}
	if (text)
		err_set(e, 0, "there is no such draft; comment on the line again");
	return NULL;
}

/* The job's label carries the text, and is NULL for a draft. */
static int read_place(const json_t *args, struct job *job, struct err *e)
{
	if (arguments_read(args, job, e) < 0)
		return -1;
	free(mem_take(&job->label));
	if (!job->paths.count || !*job->paths.items[0])
		return err_set(e, 0, "a comment needs the path of a file");
	free(job->path);
	job->path = xstrdup(job->paths.items[0]);
	if (job->line == 0 || (job->last_line >= 0 && job->last_line < job->line))
		return err_set(e, 0, "lines count from 1, and a range runs forwards");
	return js_bool(args, "draft") || (job->label = read_text(args, e)) ? 0 : -1;
}

void comment_ops_add(struct session *s, struct call *call, json_t *args)
{
	struct err e = { 0 };

	if (session_hold(s, &e) < 0) {
		call_fail(call, &e);
	} else if (json_is_integer(json_object_get(args, "draft"))) {
		answer(call, finish_draft(s, args, &e), &e);
	} else {
		struct operation *op = operation_new(s, call, JOB_QUOTE);

		if (read_place(args, &op->job, &e) == 0) {
			operation_queue(op, quote, false);
			return;
		}
		call_fail(call, &e);
		operation_free(op);
	}
}

static int edit(struct session *s, const json_t *args, struct err *e)
{
	AUTO_FREE char *text = read_text(args, e);
	AUTO_COMMENTS struct comments c = { .lock = -1 };
	int index;

	if (!text || session_hold(s, e) < 0 || comments_open(&c, s, e) < 0 ||
	    (index = comments_find(&c, js_int(args, "id", 0), e)) < 0)
		return -1;
	js_set_text(json_array_get(c.list, (size_t)index), "text", text);
	return comments_save(&c, e);
}

void comment_ops_edit(struct session *s, struct call *call, json_t *args)
{
	struct err e = { 0 };

	answer(call, edit(s, args, &e) < 0 ? NULL : json_object(), &e);
}

static int remove_one(struct session *s, int64_t id, struct err *e)
{
	AUTO_COMMENTS struct comments c = { .lock = -1 };
	int index;

	if (session_hold(s, e) < 0 || comments_open(&c, s, e) < 0 ||
	    (index = comments_find(&c, id, e)) < 0)
		return -1;
	json_array_remove(c.list, (size_t)index);
	return comments_save(&c, e);
}

void comment_ops_remove(struct session *s, struct call *call, json_t *args)
{
	struct err e = { 0 };

	answer(call, remove_one(s, js_int(args, "id", 0), &e) < 0 ? NULL : json_object(), &e);
}

/* Comments may have come and gone meanwhile, but one anchor in one file has one place. */
static void move(json_t *list, const struct job *job, size_t index, const json_t *place)
{
	AUTO_JSON json_t *path = js_text(job->paths.items[index]);
	json_t *comment;
	size_t i;

	json_array_foreach (list, i, comment) {
		if (!js_is(comment, "anchor", job->anchors.items[index]) ||
		    !json_equal(json_object_get(comment, "path"), path))
			continue;
		js_set_int(comment, "line", js_int(place, "line", 1));
		js_set_bool(comment, "changed", js_bool(place, "changed"));
	}
}

static int take_places(struct operation *op)
{
	const json_t *places = json_object_get(op->reply, "places");
	AUTO_COMMENTS struct comments c;

	if (comments_open(&c, op->session, &op->error) < 0)
		return -1;
	AUTO_JSON json_t *before = json_deep_copy(c.list);

	for (size_t i = 0; i < op->job.anchors.count; i++)
		move(c.list, &op->job, i, json_array_get(places, i));
	return json_equal(before, c.list) ? 0 : comments_save(&c, &op->error);
}

static void on_located(struct operation *op)
{
	if (!operation_failed(op))
		take_places(op);
	op->last(op);
}

static void name_anchors(struct operation *op)
{
	AUTO_COMMENTS struct comments c;
	json_t *comment;
	size_t i;

	if (comments_open(&c, op->session, &op->error) < 0)
		return;
	json_array_foreach (c.list, i, comment) {
		AUTO_FREE char *path = js_bytes(json_object_get(comment, "path"));

		if (!path || !js_str(comment, "anchor", NULL))
			continue;
		strv_add(&op->job.paths, path);
		strv_add(&op->job.anchors, js_str(comment, "anchor", ""));
	}
}

static void locate(struct operation *op)
{
	name_anchors(op);
	if (op->job.anchors.count)
		operation_run(op, on_located);
	else
		op->last(op);
}

void comment_ops_locate(struct session *s, struct call *call, operation_step *next)
{
	struct operation *op = operation_new(s, call, JOB_LOCATE);

	op->last = next;
	operation_queue(op, locate, false);
}

/* The comments are worth having even if the workspace is gone, and their lines with it. */
static json_t *list(struct session *s, struct err *e)
{
	AUTO_COMMENTS struct comments c;

	return comments_open(&c, s, e) < 0
		       ? NULL
		       : json_pack("{so}", "comments", comments_describe(&c, true));
}

static void on_listed(struct operation *op)
{
	json_decref(op->reply);
	op->reply = list(op->session, &op->error);
	operation_end(op);
}

void comment_ops_list(struct session *s, struct call *call, UNUSED json_t *args)
{
	comment_ops_locate(s, call, on_listed);
}

static int forget_revert(struct session *s, int64_t saved, struct err *e)
{
	AUTO_COMMENTS struct comments c;

	if (comments_open(&c, s, e) < 0)
		return -1;
	for (size_t i = 0; i < json_array_size(c.list); i++)
		if (js_int(json_array_get(c.list, i), "saved", -1) == saved)
			return json_array_remove(c.list, i) < 0 ? -1 : comments_save(&c, e);
	return 0;
}

static int note_revert(struct operation *op, const json_t *quoted, struct err *e)
{
	AUTO_JSON json_t *note = new_comment("revert", op->job.path, quoted);

	json_object_del(note, "anchor");
	json_object_del(note, "old_line");
	js_set_int(note, "saved", js_int(op->reply, "saved", -1));
	AUTO_JSON json_t *kept = keep(op->session, note, NULL, e);

	return kept ? 0 : -1;
}

void comment_ops_restored(struct operation *op)
{
	AUTO_JSON json_t *quoted = json_incref(json_object_get(op->reply, "reverted"));
	bool whole = !operation_failed(op) && !js_int(op->reply, "failed", 0);
	struct err e = { 0 };

	json_object_del(op->reply, "reverted");
	if (whole && op->job.kind == JOB_REVERT && js_int(op->reply, "file_count", 0) &&
	    note_revert(op, quoted, &e) < 0)
		session_notice(op->session, "the agent will not be told of that revert: %s",
			       e.text);
	if (whole && op->job.kind == JOB_UNDO && js_int(op->reply, "id", -1) >= 0 &&
	    forget_revert(op->session, js_int(op->reply, "id", -1), &e) < 0)
		session_notice(op->session, "%s", e.text);
}

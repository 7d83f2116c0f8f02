#include "session/supervisor/modules/checkpoints/arguments.h"

#include <string.h>

#include "base/mem.h"

enum { LABEL_MAX = 200 };

char *arguments_label(const char *text)
{
	AUTO_STRV struct strv words = { 0 };
	AUTO_FREE char *start = xstrndup(text ? text : "", 8 * (size_t)LABEL_MAX);

	strv_split(&words, start, " \t\r\n");
	AUTO_FREE char *line = strv_join(&words, " ");
	size_t end = strnlen(line, LABEL_MAX);

	while (end && (line[end] & 0xc0) == 0x80)
		end--;
	AUTO_JSON json_t *valid = js_textn(line, end);

	return xstrdup(json_string_value(valid));
}

static bool is_given(const json_t *args, const char *key)
{
	return json_object_get(args, key) && !json_is_null(json_object_get(args, key));
}

static int read_number(const json_t *args, const char *key, int64_t *out, struct err *e)
{
	*out = js_int(args, key, -1);
	return *out < 0 && is_given(args, key)
		       ? err_set(e, 0, "%s must be a number, 0 or more", key)
		       : 0;
}

/* Makes the path plain, so that a mistake in it cannot widen a rollback to the whole tree. */
static int add_path(struct strv *paths, const json_t *given, struct err *e)
{
	AUTO_FREE char *path = js_bytes(given);
	AUTO_STRV struct strv parts = { 0 };

	if (path && *path != '/')
		strv_split(&parts, path, "/");
	if (!parts.count || strv_has(&parts, ".."))
		return err_set(e, 0, "each path must be relative to the workspace, without ..");
	for (size_t i = parts.count; i--;)
		if (strcmp(parts.items[i], ".") == 0)
			strv_remove(&parts, i);
	AUTO_FREE char *plain = strv_join(&parts, "/");

	strv_add(paths, plain);
	return 0;
}

static int read_list(const json_t *args, const char *key, struct strv *out, struct err *e)
{
	const json_t *paths = json_object_get(args, key);

	if (paths && !json_is_array(paths))
		return err_set(e, 0, "%s must be an array", key);
	for (size_t i = 0; i < json_array_size(paths); i++)
		if (add_path(out, json_array_get(paths, i), e) < 0)
			return -1;
	return 0;
}

static int read_paths(const json_t *args, struct job *job, struct err *e)
{
	/* One path, as revert takes it, is a short way to give `paths`. */
	if (job->path && (job->kind == JOB_APPLY || job->kind == JOB_DISCARD ||
			  job->kind == JOB_REVIEWED || job->kind == JOB_QUOTE)) {
		if (add_path(&job->paths, json_object_get(args, "path"), e) < 0)
			return -1;
		return job->old_path ? add_path(&job->paths, json_object_get(args, "old_path"), e)
				     : 0;
	}
	if (job->kind == JOB_DIFF && read_list(args, "except", &job->except, e) < 0)
		return -1;
	return read_list(args, "paths", &job->paths, e);
}

static int read_review(const json_t *args, struct job *job, struct err *e)
{
	job->unmark = js_bool(args, "unmark");
	for (enum since since = SINCE_UNREVIEWED; since < SINCE_KINDS; since++)
		if (strcasecmp(js_str(args, "since", ""), since_word(since)) == 0)
			job->since = since;
	if (is_given(args, "since") && !job->since)
		return err_set(e, 0, "since must be unreviewed, prompt, start, head or merge-base");
	if (read_number(args, "line", &job->line, e) < 0 ||
	    read_number(args, "last_line", &job->last_line, e) < 0)
		return -1;
	return read_number(args, "old_line", &job->old_line, e);
}

int arguments_read(const json_t *args, struct job *job, struct err *e)
{
	AUTO_FREE char *label = js_bytes(json_object_get(args, "label"));

	job->label = arguments_label(label);
	job->path = js_bytes(json_object_get(args, "path"));
	job->old_path = js_bytes(json_object_get(args, "old_path"));
	job->version = js_bytes(json_object_get(args, "version"));
	job->preview = js_bytes(json_object_get(args, "preview"));
	job->branch = js_bytes(json_object_get(args, "branch"));
	job->against = js_bytes(json_object_get(args, "against"));
	job->hooks = js_bool(args, "hooks");
	job->dry_run = js_bool(args, "dry_run");
	job->keep_git = js_bool(args, "keep_git");
	job->keep_outside = js_bool(args, "keep_outside");
	job->markers = js_bool(args, "markers");
	job->everything = js_bool(args, "everything");
	job->raw = js_bool(args, "raw");
	job->counts = js_bool(args, "counts");
	job->no_ignored = js_bool(args, "no_ignored");
	job->only_agent = js_is(args, "by", "agent");
	job->only_user = js_is(args, "by", "user");
	if (job->kind == JOB_ROLLBACK && !json_is_integer(json_object_get(args, "id")))
		return err_set(e, 0, "rollback needs the id of a checkpoint");
	if ((job->kind == JOB_HUNKS || job->kind == JOB_REVERT) && (!job->path || !*job->path))
		return err_set(e, 0, "%s needs a path",
			       job->kind == JOB_HUNKS ? "hunks" : "revert");
	if (is_given(args, "by") && !job->only_agent && !job->only_user)
		return err_set(e, 0, "by must be agent or user");
	if (is_given(args, "branch") && (!job->branch || !*job->branch))
		return err_set(e, 0, "a branch needs a name");
	if (is_given(args, "preview") && (!job->preview || !*job->preview))
		return err_set(e, 0, "preview must be the text that a dry run gave");
	if (read_number(args, "id", &job->id, e) < 0 ||
	    read_number(args, "from", &job->from, e) < 0 ||
	    read_number(args, "to", &job->to, e) < 0 ||
	    read_number(args, "hunk", &job->hunk, e) < 0 || read_review(args, job, e) < 0)
		return -1;
	return read_paths(args, job, e);
}

void arguments_free(struct job *job)
{
	char *texts[] = { job->path,  job->old_path, job->version,
			  job->label, job->preview,  job->open_unknown };

	for (size_t i = 0; i < COUNT(texts); i++)
		free(texts[i]);
	for (size_t i = 0; i < job->open_count; i++) {
		free(job->open[i].path);
		free(job->open[i].program);
	}
	free(job->open);
	strv_free(&job->paths);
	strv_free(&job->except);
	strv_free(&job->anchors);
	strv_free(&job->mapped);
	strv_free(&job->git_settings);
	free(job->git_excludes);
	free(job->branch);
	free(job->against);
}

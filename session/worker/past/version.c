#include "session/worker/past/version.h"

#include <errno.h>
#include <git2/merge.h>
#include <string.h>
#include <sys/param.h>

#include "base/mem.h"
#include "session/worker/store/history.h"

/* A change that was never finished can have gone on for about this long. */
#define UNFINISHED_NS INT64_C(5000000000)

bool version_has_bytes(const struct version *v)
{
	return S_ISREG(v->status.mode) || S_ISLNK(v->status.mode);
}

static int read_version(const struct rewinder *w, const struct rewind *r, const struct version *v,
			struct buf *out, struct err *e)
{
	buf_resize(out, 0);
	if (v->status.size > LOG_SEALED_MAX)
		return err_set(e, EFBIG, "read it");
	if (v->source == FROM_NOWHERE)
		return err_set(e, 0, "it was not saved");
	if (v->source == FROM_MERGE)
		buf_add(out, v->merged, v->status.size);
	if (v->source == FROM_PRESENT && w->read_present(r->arg, out, e) < 0)
		return -1;
	if (v->source == FROM_IMAGE) {
		struct log_entry entry = changelog_entry(v->image);

		if (changelog_read_before(w->log, &entry, out, e) < 0)
			return -1;
	}
	buf_resize(out, MIN(out->len, v->status.size));
	return 0;
}

int rewind_read(const struct rewinder *w, const struct rewind *r, struct buf *out, struct err *e)
{
	return read_version(w, r, &r->now, out, e);
}

struct log_entry rewind_origin(const struct rewind *r)
{
	return r->origin.segment ? changelog_entry(r->origin) : (struct log_entry){ 0 };
}

static void note_origin(struct rewind *r, const struct log_entry *entry)
{
	r->origin = (struct log_position){ entry->segment, entry->offset };
	r->attributes_set |= entry->details.sets_attributes;
}

void rewind_free(struct rewind *r)
{
	free(mem_take(&r->now.merged));
	free(mem_take(&r->before));
}

void rewind_reset(struct rewind *r, const struct status *present)
{
	rewind_free(r);
	r->now = (struct version){ .status = *present };
}

/* Someone else's chmod stays. A directory may have been opened up for the rollback's own work. */
static uint32_t merge_mode(uint32_t now, uint32_t after, uint32_t before)
{
	bool opened = S_ISDIR(now) && (after & 0500) != 0500 && (now | 0700) == (after | 0700);

	if ((now & S_IFMT) != (before & S_IFMT) || (now & S_IFMT) != (after & S_IFMT))
		return before;
	return now == after || opened ? before : now;
}

static void step_back(struct version *v, const struct log_entry *entry, uint32_t after)
{
	uint32_t mode = merge_mode(v->status.mode, after, entry->before.mode);

	v->status = entry->before;
	v->status.mode = mode;
	if (entry->image == IMAGE_PREFIX)
		return;
	free(mem_take(&v->merged));
	v->source = entry->image == IMAGE_LOST ? FROM_NOWHERE : FROM_IMAGE;
	v->image = (struct log_position){ entry->segment, entry->offset };
}

static bool follows(const struct version *v, const struct log_entry *entry)
{
	if (v->source == FROM_MERGE)
		return false;
	if (entry->after.state == LOG_DONE)
		return status_same(&v->status, &entry->after.status);
	return !version_has_bytes(v) || v->status.modified - UNFINISHED_NS <= entry->after.time;
}

static uint32_t mode_after(const struct version *v, const struct log_entry *entry)
{
	return entry->after.state == LOG_DONE ? entry->after.status.mode : v->status.mode;
}

/* One side of a merge. */
struct side {
	uint32_t type;
	bool known;
	struct buf bytes;
};

static void side_free(struct side *s)
{
	buf_free(&s->bytes);
}
#define AUTO_SIDE __attribute__((cleanup(side_free)))

static void load_side(const struct rewinder *w, const struct rewind *r, const struct version *v,
		      struct side *s)
{
	s->type = v->status.mode & S_IFMT;
	s->known = !version_has_bytes(v) ||
		   (v->status.size <= LOG_TEXT_MAX &&
		    read_version(w, r, v, &s->bytes, &(struct err){ 0 }) == 0);
}

static bool are_same(const struct side *a, const struct side *b)
{
	return a->known && b->known && a->type == b->type && a->bytes.len == b->bytes.len &&
	       memcmp(buf_text(&a->bytes), buf_text(&b->bytes), a->bytes.len) == 0;
}

static bool is_text(const struct side *s)
{
	return s->type == S_IFREG && s->known && !memchr(buf_text(&s->bytes), '\0', s->bytes.len);
}

static git_merge_file_input input_of(const struct side *s)
{
	return (git_merge_file_input){ .version = GIT_MERGE_FILE_INPUT_VERSION,
				       .ptr = buf_text(&s->bytes),
				       .size = s->bytes.len };
}

static bool merge_texts(struct version *v, const struct side *base, const struct side *ours,
			const struct side *theirs)
{
	git_merge_file_input inputs[] = { input_of(base), input_of(ours), input_of(theirs) };
	__attribute__((cleanup(git_merge_file_result_free))) git_merge_file_result result = { 0 };

	object_need_libgit2();
	if (git_merge_file(&result, &inputs[0], &inputs[1], &inputs[2], NULL) < 0 ||
	    !result.automergeable)
		return false;
	free(v->merged);
	v->merged = result.len ? xmemdup(result.ptr, result.len) : xstrdup("");
	v->status.size = result.len;
	v->source = FROM_MERGE;
	return true;
}

static const char *why_not_merged(const struct rewinder *w, const struct log_entry *entry,
				  const struct side *after, const struct side *now,
				  const struct side *before)
{
	if (!now->type)
		return "you have deleted or moved it since";
	if (!before->type)
		return "the agent made it, and you have changed it since";
	if (!after->type && entry->after.state == LOG_DONE)
		return "the agent deleted it, and you have made it again";
	if (w->log->of_git || log_in_git(entry->path))
		return "you have changed it since, and git's own files are not merged";
	if (!is_text(after) || !is_text(now) || !is_text(before))
		return "you have changed it since, and only small text files are merged";
	return NULL;
}

static const char *merge_out(const struct rewinder *w, struct rewind *r, struct version *then)
{
	struct log_entry entry = changelog_entry(r->latest);
	AUTO_SIDE struct side after = { .type = entry.after.status.mode & S_IFMT };
	AUTO_SIDE struct side now = { 0 }, before = { 0 };
	uint32_t mode = merge_mode(r->now.status.mode, entry.after.status.mode, then->status.mode);

	after.known = entry.after.state == LOG_DONE &&
		      (!after.type || after.type == S_IFDIR ||
		       changelog_read_after(w->log, &entry, &after.bytes));
	load_side(w, r, &r->now, &now);
	load_side(w, r, then, &before);
	if (are_same(&now, &after)) {
		free(r->now.merged);
		r->now = *then;
		r->now.status.mode = mode;
		return NULL;
	}
	if (!are_same(&after, &before) && !are_same(&now, &before)) {
		const char *why = why_not_merged(w, &entry, &after, &now, &before);

		if (why || !merge_texts(&r->now, &after, &now, &before))
			return why ? why : "you changed the same lines";
	}
	if (now.type == after.type && now.type == before.type)
		r->now.status.mode = mode;
	return NULL;
}

void rewind_settle(const struct rewinder *w, struct rewind *r)
{
	AUTO_FREE struct version *then = mem_take(&r->before);

	if (then)
		r->conflict = merge_out(w, r, then);
}

/*
 * What the user has discarded comes back only if that very rollback is taken back. Otherwise the
 * discarding is an edit of theirs, and it left the file as it was at the rollback's target.
 */
static bool is_discarded(const struct rewinder *w, struct rewind *r, const struct log_entry *entry)
{
	bool opened = S_ISDIR(entry->before.mode) && entry->before.mode == entry->after.status.mode;

	if (r->void_from && entry->segment->number >= r->void_from)
		return true;
	if (!entry->discards || opened || !w->log->history)
		return false;
	const json_t *rollback =
		history_rollback_at(w->log->history, (int64_t)entry->segment->number);

	if (js_int(rollback, "epoch", 0) <= w->log->after)
		return false;
	if (js_int(rollback, "to_epoch", -1) >= w->log->after)
		r->void_from = (uint64_t)js_int(rollback, "to_epoch", 0) + 1;
	return true;
}

void rewind_step(const struct rewinder *w, struct rewind *r, const struct log_entry *entry,
		 bool force)
{
	const struct status *after = &entry->after.status;

	if (is_discarded(w, r, entry))
		return;
	/* Changes with nobody else's in between are merged out as one. */
	if (r->before && follows(r->before, entry)) {
		note_origin(r, entry);
		step_back(r->before, entry, mode_after(r->before, entry));
		return;
	}
	rewind_settle(w, r);
	if (r->conflict)
		return;
	note_origin(r, entry);
	bool same_bytes = entry->image == IMAGE_PREFIX &&
			  (entry->after.state != LOG_DONE || entry->before.size == after->size ||
			   !S_ISREG(after->mode));

	r->overruled |= force && (!follows(&r->now, entry) ||
				  r->now.status.mode != mode_after(&r->now, entry));
	if (follows(&r->now, entry) || (force && entry->image != IMAGE_PREFIX)) {
		step_back(&r->now, entry, force ? r->now.status.mode : mode_after(&r->now, entry));
		r->since = entry->time;
	} else if (!same_bytes && !force) {
		r->latest = (struct log_position){ entry->segment, entry->offset };
		r->before = xmemdup(&(struct version){ .status = *after, .source = FROM_NOWHERE },
				    sizeof *r->before);
		step_back(r->before, entry, mode_after(r->before, entry));
	} else if (r->now.status.mode == after->mode) {
		r->now.status.mode = entry->before.mode;
	}
}

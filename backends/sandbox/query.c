#include "backends/sandbox/query.h"

#include <errno.h>
#include <string.h>

#include "backends/sandbox/guest_channel.h"
#include "base/mem.h"

void query_free(struct query *survey)
{
	for (size_t i = 0; i < survey->count; i++) {
		free(survey->items[i].subject);
		buf_free(&survey->items[i].seen);
	}
	free(survey->items);
	*survey = (struct query){ 0 };
}

void query_ask(struct query *survey, enum look look, const char *subject)
{
	survey->items = xgrow(survey->items, &survey->room, survey->count, sizeof *survey->items);
	survey->items[survey->count++] =
		(struct finding){ .look = look, .subject = xstrdup(subject), .error = ENOENT };
}

int query_run(struct query *survey, struct sandbox *box, int timeout_ms, struct err *e)
{
	AUTO_ANSWER struct answer answer = { 0 };
	AUTO_BUF struct buf body = { 0 };

	for (size_t i = 0; i < survey->count; i++) {
		wire_number(&body, survey->items[i].look);
		wire_text(&body, survey->items[i].subject);
	}
	if (guest_channel_call(box, FRAME_LOOK, &body, timeout_ms, &answer, e) < 0)
		return -1;
	for (size_t i = 0; i < survey->count; i++) {
		struct finding *f = &survey->items[i];

		f->error = (int)(reader_u32(&answer.body) & 0xfff);
		struct reader seen = reader_field(&answer.body, 4, GUEST_LOOK_MAX);

		if (answer.error || answer.body.bad)
			return err_set(e, 0, "the sandbox's answer to the probe is malformed");
		if (!f->error && seen.left)
			buf_add(&f->seen, seen.at, seen.left);
	}
	return 0;
}

static const struct finding *find(const struct query *survey, enum look look, const char *subject)
{
	static const struct finding unasked = { .error = ENOENT };

	for (size_t i = 0; i < survey->count; i++)
		if (survey->items[i].look == look && strcmp(survey->items[i].subject, subject) == 0)
			return &survey->items[i];
	return &unasked;
}

int query_error(const struct query *survey, enum look look, const char *subject)
{
	return find(survey, look, subject)->error;
}

const char *query_text(const struct query *survey, enum look look, const char *subject)
{
	return buf_text(&find(survey, look, subject)->seen);
}

bool query_mark(const struct query *survey, const char *path, struct file_identity *out)
{
	const struct buf *seen = &find(survey, LOOK_MARK, path)->seen;
	struct reader r = { .at = (const uint8_t *)buf_text(seen), .left = seen->len };

	*out = file_identity_read(&r);
	return !r.bad;
}

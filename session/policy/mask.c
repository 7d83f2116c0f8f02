#include "session/policy/mask.h"

#include <string.h>

#include "base/mem.h"
#include "base/percent.h"
#include "session/policy/mask_scan.h"

/* A shorter line that cannot be read is a stray bracket or quote. */
enum { UNREADABLE_MIN = 4, SPANS_MAX = 32768 };

static const char filler[] = "# bellglass hides this file, which is too large to mask\n";

/* Where the characters are in the file: UTF-16 has one in every two bytes. */
struct encoding {
	size_t start, width;
	bool big_endian;
};

static struct encoding encoding_of(const char *bytes, size_t size)
{
	if (size >= 3 && memcmp(bytes, "\xef\xbb\xbf", 3) == 0)
		return (struct encoding){ 3, 1, false };
	if (size >= 2 && size % 2 == 0 &&
	    (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0))
		return (struct encoding){ 2, 2, *bytes == '\xfe' };
	return (struct encoding){ 0, 1, false };
}

/* One byte for each character. Not in guarded memory, which costs system calls. */
static struct secret *narrow(const char *bytes, size_t size, struct encoding code)
{
	size_t count = (size - code.start) / code.width;
	struct secret *text = xcalloc(1, sizeof *text + count + 1);

	text->size = count;
	bytes += code.start;
	if (code.width == 1)
		memcpy(text->bytes, bytes, count);
	for (size_t i = 0; code.width == 2 && i < count; i++)
		text->bytes[i] = bytes[2 * i + !code.big_endian]
					 ? 0x80
					 : (unsigned char)bytes[2 * i + code.big_endian];
	return text;
}

static int by_place(const void *one, const void *other)
{
	const struct mask_value *a = one, *b = other;

	if (a->from != b->from)
		return a->from < b->from ? -1 : 1;
	if (a->to != b->to)
		return a->to > b->to ? -1 : 1;
	return (b->name[0] != 0) + b->bound - (a->name[0] != 0) - a->bound;
}

static bool is_shown(const struct mask_scan *s, const struct mask_value *v)
{
	for (size_t i = 0; i < s->shown.count; i++)
		if (s->shown.values[i].from <= v->from && v->to <= s->shown.values[i].to)
			return true;
	return false;
}

static void join_overlaps(const struct mask_scan *s)
{
	struct mask_found *f = s->found;
	size_t kept = 0;

	if (f->count)
		qsort(f->values, f->count, sizeof *f->values, by_place);
	for (size_t i = 0; i < f->count; i++) {
		const struct mask_value *v = &f->values[i];
		struct mask_value *last = kept ? &f->values[kept - 1] : NULL;

		if (is_shown(s, v))
			continue;
		if (!last || v->from >= last->to) {
			f->values[kept++] = *v;
			continue;
		}
		if (v->evidence > last->evidence)
			last->evidence = v->evidence;
		if (v->to > last->to) {
			last->to = v->to;
			last->kind = MASK_TEXT;
		}
	}
	f->count = kept;
}

static bool next_line(const char *text, size_t end, size_t *from, size_t *to)
{
	for (*from = *to; *from < end && (text[*from] == '\r' || text[*from] == '\n');)
		++*from;
	for (*to = *from; *to < end && text[*to] != '\r' && text[*to] != '\n';)
		++*to;
	return *to > *from;
}

static void add_span(struct mask_found *f, size_t value, size_t from, size_t to)
{
	f->spans = xgrow(f->spans, &f->span_room, f->span_count, sizeof *f->spans);
	f->spans[f->span_count++] = (struct mask_span){ from, to, value };
}

static void cut_spans(struct mask_scan *s, struct encoding code)
{
	struct mask_found *f = s->found;
	size_t kept = 0;

	for (size_t i = 0; i < f->count && !s->overflowed; i++) {
		struct mask_value v = f->values[i];
		size_t from, to = v.from;

		v.first_span = f->span_count;
		while ((v.kind == MASK_KEY ? scan_key_line : next_line)(s->text, v.to, &from, &to))
			if (v.kind != MASK_UNREADABLE || to - from >= UNREADABLE_MIN)
				add_span(f, kept, code.start + from * code.width,
					 code.start + to * code.width);
		v.span_count = f->span_count - v.first_span;
		v.from = code.start + v.from * code.width;
		v.to = code.start + v.to * code.width;
		if (v.span_count)
			f->values[kept++] = v;
		s->overflowed = f->span_count > SPANS_MAX;
	}
	f->count = kept;
}

static void hide_whole(struct mask_found *f, size_t from, size_t size, enum mask_evidence evidence)
{
	f->span_count = 0;
	f->values = xgrow(f->values, &f->room, 0, sizeof *f->values);
	f->values[0] = (struct mask_value){
		.from = from, .to = size, .kind = MASK_BINARY, .evidence = evidence, .span_count = 1
	};
	f->count = 1;
	add_span(f, 0, from, size);
}

static void run_scanners(struct mask_scan *s, unsigned texts)
{
	if (texts & MASK_ENV)
		scan_env(s);
	if (texts & MASK_SETTINGS)
		scan_settings(s, false);
	if (texts & MASK_GIT)
		scan_settings(s, true);
	if (texts & MASK_NETRC)
		scan_netrc(s);
	s->name[0] = s->host[0] = 0;
	s->bound = false;
	scan_keys(s, 0, s->size);

	/* One reading's harmless variable may swallow another reading's secret. */
	if (texts & (texts - 1))
		s->shown.count = 0;
	join_overlaps(s);
}

/* Babylon.js gives its textures the ending .env. */
static bool is_texture(const char *bytes, size_t size)
{
	return size >= 8 && memcmp(bytes, "\x86\x16\x87\x96\xf6\xd6\x96\x36", 8) == 0;
}

void mask_find(unsigned formats, const char *bytes, size_t size, const struct mask_policy *policy,
	       struct mask_found *out)
{
	out->count = out->span_count = 0;
	if (!formats || !size || is_texture(bytes, size))
		return;

	struct encoding code = encoding_of(bytes, size);
	AUTO_FREE struct secret *file = narrow(bytes, size, code);
	struct mask_scan s = { .file = file,
			       .text = secret_text(file),
			       .size = file->size,
			       .policy = policy,
			       .found = out };
	bool binary = (formats & MASK_TEXTS) && strlen(s.text) < s.size;
	int header = scan_binary_key(bytes, size);

	if (header < 0 && !binary) {
		run_scanners(&s, formats & MASK_TEXTS);
		cut_spans(&s, code);
	}
	if (header >= 0)
		hide_whole(out, (size_t)header, size, MASK_CERTAIN);
	else if (binary || s.overflowed)
		hide_whole(out, 0, size, MASK_GUESSED);
	mask_found_free(&s.shown);
	explicit_bzero(file->bytes, file->size);
}

static int by_offset(const void *offset, const void *item)
{
	const struct mask_span *span = item;
	size_t at = *(const size_t *)offset;

	return (at >= span->to) - (at < span->from);
}

const struct mask_span *mask_span_over(const struct mask_found *found, size_t at)
{
	if (!found->span_count)
		return NULL;
	return bsearch(&at, found->spans, found->span_count, sizeof *found->spans, by_offset);
}

const struct mask_span *mask_span_at(const struct mask_found *found, size_t from)
{
	const struct mask_span *span = mask_span_over(found, from);

	return span && span->from == from ? span : NULL;
}

void mask_unescape(const char *bytes, const struct mask_value *v, struct buf *out)
{
	bool quoted = v->from > 0 && bytes[v->from - 1] == '"';

	for (size_t i = v->from; i < v->to; i++) {
		int coded = v->in_url ? percent_byte(bytes + i, v->to - i) : -1;
		char c = bytes[i];

		if (coded >= 0) {
			c = (char)coded;
			i += 2;
		} else if (quoted && c == '\\' && i + 1 < v->to && strchr("\"\\/$", bytes[i + 1])) {
			c = bytes[++i];
		}
		buf_putc(out, c);
	}
}

int mask_best_evidence(const struct mask_found *found)
{
	int best = -1;

	for (size_t i = 0; i < found->count; i++)
		if ((int)found->values[i].evidence > best)
			best = (int)found->values[i].evidence;
	return best;
}

void mask_found_free(struct mask_found *found)
{
	free(found->values);
	free(found->spans);
	*found = (struct mask_found){ 0 };
}

void mask_write_filler(char *out, size_t size, off_t offset)
{
	for (size_t i = 0; i < size; i++)
		out[i] = filler[((size_t)offset + i) % strlen(filler)];
}

bool mask_has_filler(const char *bytes, size_t size)
{
	return size && memmem(bytes, size, filler, strlen(filler));
}

bool mask_may_hold(const char *path, off_t size)
{
	if (size <= 0)
		return false;
	if (path && mask_formats_by_name(path))
		return true;
	return (size_t)size <= mask_sniff_limit(path);
}

/* It errs towards yes: a guard also masks a copy of a secret file, which only it can recognise. */
bool mask_holds_secrets(const char *path, const void *bytes, size_t size)
{
	AUTO_MASK_FOUND struct mask_found found = { 0 };

	if (!mask_may_hold(path, (off_t)size))
		return false;

	unsigned named = path ? mask_formats_by_name(path) : 0;
	unsigned shape = named ? 0 : mask_format_by_shape(bytes, size);

	if (size > MASK_SIZE_MAX)
		return true;
	mask_find(named | shape | (mask_may_have_key(bytes, size) ? MASK_KEYS : 0), bytes, size,
		  NULL, &found);
	return mask_best_evidence(&found) >=
	       (named || shape == MASK_ENV ? MASK_GUESSED : MASK_NAMED);
}

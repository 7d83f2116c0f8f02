/* The placeholders of a file, and what is remembered and reported when it gets them. */
#include <sodium.h>
#include <string.h>

#include "base/mem.h"
#include "secrets/placeholder.h"
#include "session/guard/masks/private.h"

enum { REPORTED_MAX = 4096, REPORTED_SIZE_MAX = 8192, RANDOM_MIN = 12, STAND_IN_MIN = 4 };

/* A comment, so that whatever reads the file passes over it. */
static void label_as_hidden(char *placeholder, size_t size)
{
	static const char label[] = "#hidden-by-bellglass-";

	size_t length = sizeof label - 1;

	memcpy(placeholder, label, size >= length + RANDOM_MIN ? length : 1);
}

/* UTF-16 has the same placeholder as UTF-8 would, spread out between its NULs. */
static size_t squeeze(const char *bytes, size_t size, char *out)
{
	size_t kept = 0;

	for (size_t i = 0; i < size; i++)
		if (bytes[i])
			out[kept++] = bytes[i];
	return kept;
}

void masked_placeholder(const struct masked *f, size_t span, char *out)
{
	const struct mask_span *p = &f->found.spans[span];
	const struct mask_value *v = &f->found.values[p->value];
	const char *real = f->bytes + p->from;
	size_t size = p->to - p->from, line = span - v->first_span;
	unsigned char seed[PLACEHOLDER_SEED_SIZE];
	const unsigned char number[] = { (unsigned char)(line >> 8), (unsigned char)line };
	AUTO_FREE char *shape = xcalloc(2, size);
	char *made = shape + size;
	size_t length = v->kind == MASK_BINARY ? size : squeeze(real, size, shape);

	crypto_generichash(seed, sizeof seed, number, sizeof number, f->states[p->value].digest,
			   LOCAL_KEY_HASH_SIZE);
	if (v->kind != MASK_TEXT)
		memset(shape, '/', length);
	placeholder_fill(seed, shape, length, made);
	if (length && (v->kind == MASK_UNREADABLE || v->kind == MASK_BINARY))
		label_as_hidden(made, length);
	for (size_t i = 0; i < size; i++)
		out[i] = real[i] || v->kind == MASK_BINARY ? *made++ : '\0';
	explicit_bzero(shape, size);
}

struct known_value *masked_add_span(struct masks *m, const struct masked *f, size_t span)
{
	const struct mask_span *p = &f->found.spans[span];
	size_t size = p->to - p->from;
	AUTO_FREE char *placeholder = xcalloc(3, size);
	const char *value = f->bytes + p->from;

	masked_placeholder(f, span, placeholder);

	/* The agent may well convert the file. */
	if (memchr(placeholder, 0, size)) {
		struct mask_known narrow = { placeholder + size, placeholder + 2 * size,
					     squeeze(placeholder, size, placeholder + size),
					     false };

		if (squeeze(value, size, placeholder + 2 * size))
			values_add(&m->values, &narrow, f->file->path);
		explicit_bzero(placeholder + 2 * size, size);
	}
	return values_add(&m->values, &(struct mask_known){ placeholder, value, size, false },
			  f->file->path);
}

static void mark_value(struct masks *m, const struct masked *f, size_t index, unsigned lasting)
{
	const struct mask_value *v = &f->found.values[index];
	const unsigned char *digest = f->states[index].digest;

	marks_add(&m->marks, MARK_KNOWN, digest, LOCAL_KEY_HASH_SIZE, lasting);
	if (masks_pairing(m, MARK_MOVED, v, digest, 0))
		return;
	masks_pairing(m, MARK_PAIRING, v, digest, MARK_SET);
	if (v->bound)
		masks_pairing(m, MARK_HOST, v, digest, MARK_SET);
}

void masked_mark(struct masks *m, const struct masked *f, unsigned lasting)
{
	const char *path = f->file->path;
	bool secret = f->hidden > 0, remembered = !f->fleeting || lasting;

	for (size_t i = 0; i < f->found.span_count; i++)
		if (!f->states[f->found.spans[i].value].own)
			masked_add_span(m, f, i);
	for (size_t i = 0; remembered && i < f->found.count; i++) {
		secret |= !f->states[i].own;
		if (!f->states[i].own)
			mark_value(m, f, i, lasting);
	}
	if (remembered && secret && path)
		marks_add(&m->marks, MARK_PATH, path, strlen(path), f->formats | lasting);
	if ((remembered && secret) || masks_named(m, path))
		masks_mark_identity(m, f->file,
				    f->formats | masks_named(m, path) | (secret ? lasting : 0));
}

static const char *name_of(const struct mask_value *v)
{
	static const char *const kinds[] = {
		[MASK_TEXT] = "(token)",
		[MASK_KEY] = "(private key)",
		[MASK_UNREADABLE] = "(unreadable line)",
		[MASK_BINARY] = "(whole file)",
	};

	return v->name[0] ? v->name : kinds[v->kind];
}

/* Only the user's own pairing of a value with a name and a host may lead to a secret request. */
static struct masks_value describe_value(struct masks *m, const struct masked *f, size_t index)
{
	const struct mask_value *v = &f->found.values[index];
	const struct mask_span *p = &f->found.spans[v->first_span];
	size_t size = p->to - p->from;
	struct masks_value out = { .name = name_of(v), .placeholder = xcalloc(size + 1, 1) };

	masked_placeholder(f, v->first_span, out.placeholder);
	sodium_bin2hex(out.id, sizeof out.id, f->states[index].digest, MASK_ID_SIZE);

	size_t length = squeeze(out.placeholder, size, out.placeholder);

	out.placeholder[length < REPORTED_SIZE_MAX ? length : REPORTED_SIZE_MAX] = '\0';
	if (v->kind != MASK_TEXT || v->span_count > 1 || length != size ||
	    size > REPORTED_SIZE_MAX || masks_pairing(m, MARK_MOVED, v, f->states[index].digest, 0))
		return out;

	AUTO_BUF struct buf value = { 0 };
	struct buf sealed = { 0 };

	mask_unescape(f->bytes, v, &value);
	local_key_seal(m->key, value.data, strlen(buf_text(&value)), &sealed);
	explicit_bzero(value.data, value.len);
	out.sealed = (struct bytes){ sealed.data, sealed.len };
	out.host = v->host;
	return out;
}

/* Changes whenever the report would. 0 for a file with nothing to report. */
static int64_t report_hash(const struct masked *f)
{
	crypto_generichash_state state;
	int64_t hash[2];
	bool any = f->hidden > 0;

	crypto_generichash_init(&state, NULL, 0, sizeof hash);
	for (size_t i = 0; i < f->found.count; i++) {
		const struct mask_value *v = &f->found.values[i];

		any |= !f->states[i].own;
		crypto_generichash_update(&state, f->states[i].digest, LOCAL_KEY_HASH_SIZE);
		crypto_generichash_update(&state, (const unsigned char *)v->name,
					  strlen(v->name) + 1);
		crypto_generichash_update(&state, (const unsigned char *)v->host,
					  strlen(v->host) + 1);
	}
	crypto_generichash_final(&state, (unsigned char *)hash, sizeof hash);
	return any ? hash[0] | 1 : 0;
}

static void report(struct masks *m, const struct masked *f)
{
	const char *path = f->file->path;
	int64_t before = dict_number(&m->reported, path), now = f->formats ? report_hash(f) : 0;

	if (now == before || (!before && m->reported.count >= REPORTED_MAX))
		return;
	if (now)
		dict_add(&m->reported, path)->number = now;
	else
		dict_remove(&m->reported, path);

	AUTO_FREE struct masks_value *values = xcalloc(MASKS_REPORTED_MAX, sizeof *values);
	size_t count = 0;

	for (size_t i = 0; i < f->found.count && count < MASKS_REPORTED_MAX; i++)
		if (!f->states[i].own)
			values[count++] = describe_value(m, f, i);
	channel_send(m->context->channel,
		     MESSAGE(masks_report, path, f->cut && f->hidden, values, count));
	while (count--) {
		free(values[count].placeholder);
		free((void *)values[count].sealed.data);
	}
}

void masked_remember(struct masks *m, const struct masked *f, unsigned lasting)
{
	masked_mark(m, f, lasting);
	if (f->file->path && !f->fleeting)
		report(m, f);
}

void masked_hide(struct masked *f)
{
	for (size_t i = 0; i < f->found.span_count; i++)
		if (f->states[f->found.spans[i].value].hidden)
			masked_placeholder(f, i, f->bytes + f->found.spans[i].from);
}

void masked_mark_stand_ins(struct masks *m, const struct masked *f)
{
	unsigned char digest[LOCAL_KEY_HASH_SIZE];

	for (size_t i = 0; i < f->found.count; i++) {
		const struct mask_value *v = &f->found.values[i];

		/* A shorter one could be a real value elsewhere, by chance. */
		if (!f->states[i].hidden || v->to - v->from < STAND_IN_MIN)
			continue;
		masks_digest(m, f->bytes, &f->found, i, digest);
		marks_add(&m->marks, MARK_STAND_IN, digest, sizeof digest, 0);
	}
}

bool masked_is_stand_in(const struct masks *m, const struct masked *f, size_t value)
{
	return marks_get(&m->marks, MARK_STAND_IN, f->states[value].digest, LOCAL_KEY_HASH_SIZE);
}

#include "session/worker/anchor.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/mem.h"
#include "secrets/local_key.h"

enum { NEIGHBOURS = 6, BODY_MAX = 64 };

/* Its text is these numbers, in hexadecimal. */
struct anchor {
	uint32_t line, count, unique;
	uint32_t before[NEIGHBOURS], after[NEIGHBOURS]; /* The nearest first. */
	uint32_t body[BODY_MAX];
};

struct lines {
	uint32_t *hashes;
	size_t count, room;
};

static void lines_free(struct lines *l)
{
	free(l->hashes);
}
#define AUTO_LINES __attribute__((cleanup(lines_free)))

static void hash_lines(const struct secret *key, const struct buf *file, struct lines *out)
{
	for (size_t at = 0, size; at < file->len; at += size + 1) {
		const char *end = memchr(file->data + at, '\n', file->len - at);
		unsigned char hash[LOCAL_KEY_HASH_SIZE];

		size = end ? (size_t)(end - file->data) - at : file->len - at;
		local_key_hash(key, "review anchor", file->data + at, size, hash);
		out->hashes = xgrow(out->hashes, &out->room, out->count, sizeof *out->hashes);
		memcpy(&out->hashes[out->count++], hash, sizeof *out->hashes);
	}
}

static uint32_t hash_at(const struct lines *l, int64_t line)
{
	return line >= 1 && line <= (int64_t)l->count ? l->hashes[line - 1] : 0;
}

static bool has_body(const struct lines *l, const struct anchor *a, int64_t line)
{
	for (int64_t i = 0; i < MIN(a->count, BODY_MAX); i++)
		if (hash_at(l, line + i) != a->body[i])
			return false;
	return true;
}

static size_t count_bodies(const struct lines *l, const struct anchor *a)
{
	size_t count = 0;

	for (int64_t line = 1; line <= (int64_t)l->count; line++)
		count += has_body(l, a, line);
	return count;
}

/* How many neighbours agree, going one way from a line. The file's end counts as one. */
static int run_of(const struct lines *l, const uint32_t *wanted, int64_t line, int64_t step)
{
	int run = 0;

	while (run < NEIGHBOURS && hash_at(l, line + run * step) == wanted[run])
		if (!wanted[run++])
			break;
	return run;
}

char *anchor_make(const struct secret *key, const struct buf *file, int64_t line, int64_t count)
{
	struct anchor a = { .line = (uint32_t)line, .count = (uint32_t)count };
	uint32_t words[sizeof a / sizeof(uint32_t)];
	AUTO_LINES struct lines l = { 0 };
	struct buf text = { 0 };

	hash_lines(key, file, &l);
	for (int i = 0; i < NEIGHBOURS; i++) {
		a.before[i] = hash_at(&l, line - 1 - i);
		a.after[i] = hash_at(&l, line + count + i);
	}
	for (int i = 0; i < MIN(count, BODY_MAX); i++)
		a.body[i] = hash_at(&l, line + i);
	a.unique = count && count_bodies(&l, &a) == 1;
	memcpy(words, &a, sizeof a);
	for (size_t i = 0; i < COUNT(words) - BODY_MAX + MIN(a.count, BODY_MAX); i++)
		buf_printf(&text, "%s%" PRIx32, i ? " " : "", words[i]);
	return buf_take(&text);
}

static struct anchor parse(const char *text)
{
	uint32_t words[sizeof(struct anchor) / sizeof(uint32_t)];
	struct anchor a;
	char *end;

	for (size_t i = 0; i < COUNT(words); i++, text = end)
		words[i] = (uint32_t)strtoul(text, &end, 16);
	memcpy(&a, words, sizeof a);
	return a;
}

struct candidate {
	int64_t line;
	int score;
};

static void offer(struct candidate *best, const struct anchor *a, int64_t line, int score)
{
	if (score > best->score ||
	    (score == best->score && llabs(line - a->line) < llabs(best->line - a->line)))
		*best = (struct candidate){ line, score };
}

/* A line such as a lone brace is everywhere, so it counts only among the same neighbours. */
json_t *anchor_find(const struct secret *key, const struct buf *file, const char *anchor)
{
	struct anchor a = parse(anchor);
	struct candidate same = { 0, -1 }, near = { 0, -1 };
	AUTO_LINES struct lines l = { 0 };

	hash_lines(key, file, &l);
	for (int64_t line = 1; line <= (int64_t)l.count + 1; line++) {
		int score =
			run_of(&l, a.before, line - 1, -1) + run_of(&l, a.after, line + a.count, 1);

		offer(&near, &a, line, score);
		if (has_body(&l, &a, line))
			offer(&same, &a, line, score);
	}
	bool found = (same.score > 0 && same.score == near.score) ||
		     (a.unique && count_bodies(&l, &a) == 1);

	return json_pack("{sI sb}", "line", (json_int_t)(found ? same.line : near.line), "changed",
			 !found);
}

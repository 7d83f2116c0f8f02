#include "session/policy/mask_merge.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>

#include "base/mem.h"

/* Placeholders are found by their last bytes, since many share their first ones. */
enum { TAIL = 8, ROUNDS_MAX = 8, FILTER_BITS = 16 };

struct entry {
	uint64_t tail;
	const struct mask_known *known;
	bool used;
};

struct index {
	struct entry *entries;
	size_t count;
	unsigned widths;
	uint8_t filter[(1 << FILTER_BITS) / 8];
};

static uint64_t tail_of(const char *end, size_t width)
{
	uint64_t tail = 0;

	memcpy(&tail, end - width, width);
	return tail;
}

static size_t filter_bit(uint64_t tail)
{
	return (tail * 0x9e3779b97f4a7c15U) >> (64 - FILTER_BITS);
}

/* Two short values can share a placeholder. The search goes backwards, so the last comes first. */
static int by_tail(const void *one, const void *other)
{
	const struct entry *a = one, *b = other;

	if (a->tail != b->tail)
		return a->tail < b->tail ? -1 : 1;
	if (a->known->here != b->known->here)
		return a->known->here ? -1 : 1;
	return (a->known < b->known) - (a->known > b->known);
}

static void build_index(const struct mask_merge *m, struct index *x)
{
	x->entries = xcalloc(m->known_count + 1, sizeof *x->entries);
	for (size_t i = 0; i < m->known_count; i++) {
		const struct mask_known *k = &m->known[i];
		size_t width = k->size < TAIL ? k->size : TAIL;
		uint64_t tail = tail_of(k->placeholder + k->size, width);

		x->entries[x->count++] = (struct entry){ tail, k, false };
		x->widths |= 1U << width;
		x->filter[filter_bit(tail) / 8] |= (uint8_t)(1U << filter_bit(tail) % 8);
	}
	qsort(x->entries, x->count, sizeof *x->entries, by_tail);
}

static struct entry *first_with(const struct index *x, uint64_t tail)
{
	size_t low = 0, high = x->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (x->entries[middle].tail < tail)
			low = middle + 1;
		else
			high = middle;
	}
	return x->entries + low;
}

/* A short placeholder turns up within other words by chance. */
static bool stands_alone(const char *bytes, size_t size, size_t from, size_t to)
{
	bool escape = from >= 2 && bytes[from - 2] == '\\';

	return (from == 0 || escape || !isalnum((unsigned char)bytes[from - 1])) &&
	       (to == size || !isalnum((unsigned char)bytes[to]));
}

static const struct mask_known *match(const struct index *x, const char *bytes, size_t size,
				      size_t end, size_t width)
{
	uint64_t tail = tail_of(bytes + end, width);
	const struct mask_known *again = NULL;

	if (!(x->filter[filter_bit(tail) / 8] & 1U << filter_bit(tail) % 8) ||
	    (width < TAIL && !stands_alone(bytes, size, end - width, end)))
		return NULL;
	for (struct entry *e = first_with(x, tail); e->known && e->tail == tail; e++) {
		const struct mask_known *k = e->known;

		if (k->size > end || (k->size < TAIL ? k->size : TAIL) != width ||
		    memcmp(bytes + end - k->size, k->placeholder, k->size) != 0)
			continue;
		if (again && !k->here)
			break;
		again = k;
		if (!e->used) {
			e->used = true;
			break;
		}
	}
	return again;
}

static void find_swaps(struct mask_merge *m, const char *bytes, size_t size)
{
	struct index x = { 0 };

	build_index(m, &x);
	for (size_t end = size; end > 0;) {
		const struct mask_known *k = NULL;

		for (size_t width = end < TAIL ? end : TAIL; width && !k; width--)
			if (x.widths & 1U << width)
				k = match(&x, bytes, size, end, width);
		end -= k ? k->size : 1;
		if (!k)
			continue;
		m->swaps = xgrow(m->swaps, &m->swap_room, m->swap_count, sizeof *m->swaps);
		m->swaps[m->swap_count++] = (struct mask_swap){ end, k, true };
	}
	for (size_t i = 0; i < m->swap_count / 2; i++) {
		struct mask_swap first = m->swaps[i];

		m->swaps[i] = m->swaps[m->swap_count - 1 - i];
		m->swaps[m->swap_count - 1 - i] = first;
	}
	free(x.entries);
}

static void apply(const struct mask_merge *m, char *bytes)
{
	for (size_t i = 0; i < m->swap_count; i++) {
		const struct mask_known *k = m->swaps[i].known;

		memcpy(bytes + m->swaps[i].at, m->swaps[i].made ? k->value : k->placeholder,
		       k->size);
	}
}

/*
 * Part of a larger value would not do: the placeholder of that keeps a prefix, which the agent
 * could arrange to be the secret.
 */
static bool drop_exposed(struct mask_merge *m, const char *bytes, bool all)
{
	size_t judged = SIZE_MAX;
	bool dropped = false, allowed = true;

	for (size_t i = 0; i < m->swap_count; i++) {
		struct mask_swap *swap = &m->swaps[i];
		const struct mask_span *span = mask_span_at(&m->found, swap->at);
		bool covered = span && span->to == swap->at + swap->known->size;

		if (swap->made && covered && m->allows && span->value != judged) {
			judged = span->value;
			allowed = m->allows(m->arg, bytes, &m->found, judged);
		}
		if (swap->made && (all || !covered || !allowed)) {
			swap->made = false;
			dropped = true;
		}
	}
	return dropped;
}

void mask_merge(struct mask_merge *m, char *bytes, size_t size)
{
	find_swaps(m, bytes, size);

	/* Taking one value back out can change how the others are read. */
	for (int round = 0;; round++) {
		apply(m, bytes);
		mask_find(m->formats, bytes, size, m->policy, &m->found);
		if (!drop_exposed(m, bytes, round == ROUNDS_MAX))
			return;
	}
}

const struct mask_value *mask_merge_value(const struct mask_found *found, const char *bytes,
					  const struct mask_known *k)
{
	for (size_t i = 0; i < found->span_count; i++) {
		const struct mask_span *p = &found->spans[i];

		if (p->to - p->from == k->size && memcmp(bytes + p->from, k->value, k->size) == 0)
			return &found->values[p->value];
	}
	return NULL;
}

static bool has_placeholder(const char *bytes, size_t size, const struct mask_known *k)
{
	for (size_t at = 0; at + k->size <= size; at++)
		if (memcmp(bytes + at, k->placeholder, k->size) == 0 &&
		    (k->size >= TAIL || stands_alone(bytes, size, at, at + k->size)))
			return true;
	return false;
}

const struct mask_swap *mask_merge_loss(const struct mask_merge *m, const char *bytes,
					const char *before, size_t before_size)
{
	AUTO_FREE bool *checked = xcalloc(m->known_count + 1, sizeof *checked);

	for (size_t i = 0; i < m->swap_count; i++) {
		const struct mask_swap *swap = &m->swaps[i];
		size_t which = (size_t)(swap->known - m->known);

		if (swap->made || !swap->known->here || checked[which])
			continue;
		checked[which] = true;
		if (!mask_merge_value(&m->found, bytes, swap->known) &&
		    !has_placeholder(before, before_size, swap->known))
			return swap;
	}
	return NULL;
}

void mask_merge_free(struct mask_merge *m)
{
	free(mem_take(&m->swaps));
	m->swap_count = m->swap_room = 0;
	mask_found_free(&m->found);
}

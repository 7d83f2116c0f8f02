/* Finding secrets in any format, and putting them back: a file survives the round trip. */
#include <stdint.h>
#include <string.h>

#include "base/mem.h"
#include "session/policy/mask_merge.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int choose(UNUSED const void *arg, const char *name)
{
	return (*name == 'H') - (*name == 'S');
}

static void check_spans(const struct mask_found *found, size_t size)
{
	for (size_t i = 0, end = 0; i < found->span_count; end = found->spans[i++].to) {
		const struct mask_span *p = &found->spans[i];
		const struct mask_value *v = &found->values[p->value];

		if (p->from < end || p->to <= p->from || p->to > size || p->value >= found->count ||
		    p->from < v->from || p->to > v->to)
			abort();
	}
}

/* Whatever is swapped is found again, whole. Returns how many were. */
static size_t check_swaps(const struct mask_merge *merge)
{
	size_t made = 0;

	for (size_t i = 0; i < merge->swap_count; i++) {
		const struct mask_swap *swap = &merge->swaps[i];
		const struct mask_span *p = mask_span_at(&merge->found, swap->at);

		if (swap->made && (!p || p->to - p->from != swap->known->size))
			abort();
		made += swap->made;
	}
	return made;
}

static void round_trip(struct mask_merge *merge, const struct mask_found *found, const char *real,
		       size_t size)
{
	AUTO_FREE char *view = xmemdup(real, size), *written = NULL;
	AUTO_FREE struct mask_known *known = xcalloc(found->span_count + 1, sizeof *known);
	uint64_t state = 1;
	bool distinct = true;

	for (size_t i = 0; i < found->span_count; i++) {
		const struct mask_span *p = &found->spans[i];

		for (size_t at = p->from; at < p->to; at++) {
			state = state * 6364136223846793005U + 1442695040888963407U;
			view[at] = (char)('a' + (state >> 33) % 26);
		}
		known[i] = (struct mask_known){ view + p->from, real + p->from, p->to - p->from,
						true };
		distinct &=
			known[i].size >= 8 && !memmem(real, size, view + p->from, known[i].size);
	}
	written = xmemdup(view, size);
	merge->known = known;
	merge->known_count = found->span_count;
	mask_merge(merge, written, size);
	mask_merge_loss(merge, written, real, size);
	if (check_swaps(merge) != found->span_count ? distinct
						    : distinct && memcmp(written, real, size) != 0)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct mask_policy policy = { choose, NULL };

	if (size < 2)
		return 0;

	AUTO_FREE char *path = xstrndup((const char *)data, size);
	AUTO_MASK_FOUND struct mask_found found = { 0 };
	AUTO_MERGE struct mask_merge merge = { .formats = data[0] & (MASK_TEXTS | MASK_KEYS),
					       .policy = &policy };
	const char *bytes = (const char *)data + 1;

	mask_holds_secrets(path, bytes, --size);
	mask_is_temporary(path);
	mask_folder_matters(path);
	mask_find(merge.formats, bytes, size, &policy, &found);
	check_spans(&found, size);
	if (merge.formats == MASK_KEYS && found.count && !mask_may_have_key(bytes, size))
		abort();
	for (size_t i = 0; i < found.count; i++) {
		AUTO_BUF struct buf value = { 0 };

		mask_unescape(bytes, &found.values[i], &value);
	}
	round_trip(&merge, &found, bytes, size);
	return 0;
}

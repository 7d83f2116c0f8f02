/* Frames that reach a viewer as patches. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>

#include "base/mem.h"
#include "session/cells/frame_patch.h"

static uint32_t draw(uint64_t *seed, uint32_t below)
{
	*seed = *seed * 6364136223846793005U + 1442695040888963407U;
	return (uint32_t)(*seed >> 33) % below;
}

static void change(struct shared_frame *f, uint64_t *seed)
{
	if (!f->head.rows || !draw(seed, 10)) {
		f->head.rows = 1 + (int32_t)draw(seed, 40);
		f->head.cols = 1 + (int32_t)draw(seed, 100);
	}
	uint32_t count = (uint32_t)(f->head.rows * f->head.cols);

	for (uint32_t n = draw(seed, 30); n > 0; n--) {
		struct cell cell = { draw(seed, draw(seed, 2) ? 128 : 1 << 24),
				     { .fg = draw(seed, 3) } };

		for (uint32_t at = draw(seed, count), run = draw(seed, 12); run-- && at < count;)
			f->cells[at++] = cell;
	}
	if (draw(seed, 4))
		return;
	f->head.clusters = draw(seed, 3);
	f->head.links = draw(seed, 3);
	f->clusters[draw(seed, 2)].chars[0] = draw(seed, 1000);
	snprintf(f->links[draw(seed, 2)], LINK_MAX_SIZE, "https://%u.test", draw(seed, 1000));
}

static size_t carry(struct frame_sent *sent, const struct shared_frame *from,
		    struct shared_frame *to)
{
	AUTO_BUF struct buf patch = { 0 };

	frame_patch_make(sent, from, &patch);
	assert_true(
		frame_patch_apply(to, (struct reader){ (uint8_t *)patch.data, patch.len, false }));
	return patch.len;
}

static void patches_give_the_same_frame(UNUSED void **state)
{
	AUTO_FREE struct shared_frame *from = xcalloc(1, sizeof *from),
				      *to = xcalloc(1, sizeof *to);
	struct frame_sent sent = { 0 };
	uint64_t seed = 1;

	for (int round = 0; round < 1000; round++) {
		change(from, &seed);
		carry(&sent, from, to);
		assert_memory_equal(&to->head, &from->head, sizeof to->head);
		assert_memory_equal(to->cells, from->cells, sent.count * sizeof *to->cells);
		assert_memory_equal(to->clusters, from->clusters,
				    to->head.clusters * sizeof *to->clusters);
		for (size_t i = 0; i < to->head.links; i++)
			assert_string_equal(to->links[i], from->links[i]);
	}
	from->cells[sent.count / 2].glyph ^= 1;
	assert_in_range(carry(&sent, from, to), sizeof to->head + 1, sizeof to->head + 40);
	frame_sent_free(&sent);
}

static bool applies(struct frame_head head, const char *steps, size_t size)
{
	AUTO_FREE struct shared_frame *to = xcalloc(1, sizeof *to);
	AUTO_BUF struct buf patch = { 0 };

	buf_add(&patch, &head, sizeof head);
	buf_add(&patch, steps, size);
	return frame_patch_apply(to, (struct reader){ (uint8_t *)patch.data, patch.len, false });
}

static void nonsense_is_refused(UNUSED void **state)
{
	struct frame_head head = { .rows = 1, .cols = 1 };

	assert_true(applies(head, "a\x83\0\0\7", 5));
	assert_false(applies(head, "a\x83\xff\xff\xff", 5));
	assert_false(applies(head, "\x80\x07\xa1\x20z", 5));
	assert_false(applies(head, "\x81\0", 2));
	assert_false(applies(head, "\xff", 1));
	assert_false(applies((struct frame_head){ .links = 1 }, "\x84\xff\xff", 3));
	assert_false(applies((struct frame_head){ .clusters = FRAME_CLUSTERS + 1 }, "\x84", 1));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(patches_give_the_same_frame),
		cmocka_unit_test(nonsense_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

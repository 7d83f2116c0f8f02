#include "session/guard/masks/mask_pairs.h"

#include "base/mem.h"
#include "session/guard/masks/private.h"

void mask_pairs_read(const struct mask_pairs_reader *r, const char *path, const struct buf *bytes)
{
	const struct masks m = { .policy = mask_config_policy(r->config),
				 .key = (struct secret *)r->key,
				 .marks = *r->marks };
	AUTO_MASKED struct masked f = { .bytes = bytes->data,
					.size = bytes->len,
					.borrowed = true };
	unsigned formats =
		mask_config_formats(r->config, path) | marks_of_file(r->marks, path, -1, 0);

	if (!bytes->len || mask_config_skips(r->config, path))
		return;
	masked_scan(&m, &f, formats ? formats : mask_format_by_shape(f.bytes, f.size) | MASK_KEYS);
	for (size_t i = 0; i < f.found.span_count; i++) {
		const struct mask_span *span = &f.found.spans[i];
		AUTO_FREE char *placeholder = xcalloc(span->to - span->from + 1, 1);

		if (f.states[span->value].own)
			continue;
		masked_placeholder(&f, i, placeholder);
		r->each(r->arg, path,
			&(struct mask_pair){ f.found.values[span->value].name, f.bytes + span->from,
					     placeholder, span->to - span->from });
	}
}

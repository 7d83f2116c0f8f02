#include "session/guard/masks/mask_spans.h"

#include "base/mem.h"
#include "session/guard/masks/private.h"

char *mask_spans_placeholder(const struct secret *key, const char *bytes,
			     const struct mask_found *found, size_t span)
{
	const struct mask_span *p = &found->spans[span];
	AUTO_FREE struct value_state *states = xcalloc(p->value + 1, sizeof *states);
	struct masked f = { .bytes = (char *)bytes, .found = *found, .states = states };
	char *placeholder = xcalloc(p->to - p->from + 1, 1);

	masks_digest(&(struct masks){ .key = (struct secret *)key }, bytes, found, p->value,
		     states[p->value].digest);
	masked_placeholder(&f, span, placeholder);
	return placeholder;
}

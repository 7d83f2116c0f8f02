#include "session/screen/symbols.h"

#include "base/mem.h"

enum { SLOTS = 2 * SYMBOL_CLUSTERS };

struct symbol_link {
	uint16_t number;
	char *uri;
};

static uint16_t *find_slot(struct symbols *s, const struct cluster *cluster)
{
	size_t size = sizeof cluster->count + cluster->count * sizeof *cluster->chars;
	uint32_t hash = 0;

	if (!s->slots)
		s->slots = xcalloc(SLOTS, sizeof *s->slots);
	for (size_t i = 0; i < cluster->count; i++)
		hash = (hash ^ cluster->chars[i]) * 0x9e3779b1;
	for (size_t at = hash >> 16;; at++) {
		uint16_t *slot = &s->slots[at % SLOTS];

		if (!*slot || !memcmp(&s->clusters[*slot - 1], cluster, size))
			return slot;
	}
}

uint32_t symbols_glyph(struct symbols *s, const struct cluster *cluster)
{
	uint16_t *slot = cluster->count > 1 ? find_slot(s, cluster) : NULL;

	if (!slot || (!*slot && s->count == SYMBOL_CLUSTERS))
		return cluster->chars[0];
	if (!*slot) {
		s->clusters = xgrow(s->clusters, &s->room, s->count, sizeof *s->clusters);
		s->clusters[s->count++] = *cluster;
		*slot = (uint16_t)s->count;
	}
	return CELL_CLUSTER | (*slot - 1U);
}

uint16_t symbols_link(struct symbols *s, const char *uri)
{
	if (!s->links)
		s->links = xcalloc(SYMBOL_LINKS, sizeof *s->links);
	/* A program that redraws its screen sends the same few links over and over. */
	for (uint16_t back = 0; back < 64; back++) {
		uint16_t number = (uint16_t)(s->last_link - back);
		const char *known = symbols_uri(s, number);

		if (known && !strcmp(known, uri))
			return number;
	}
	if (++s->last_link == 0)
		s->last_link = 1;

	struct symbol_link *link = &s->links[s->last_link % SYMBOL_LINKS];

	free(link->uri);
	*link = (struct symbol_link){ s->last_link, xstrdup(uri) };
	return link->number;
}

const char *symbols_uri(const struct symbols *s, uint16_t link)
{
	if (!s->links || s->links[link % SYMBOL_LINKS].number != link)
		return NULL;
	return s->links[link % SYMBOL_LINKS].uri;
}

void symbols_free(struct symbols *s)
{
	for (size_t i = 0; s->links && i < SYMBOL_LINKS; i++)
		free(s->links[i].uri);
	free(s->links);
	free(s->slots);
	free(s->clusters);
	*s = (struct symbols){ 0 };
}

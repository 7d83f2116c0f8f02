/* The clusters and hyperlinks that cells refer to by number. Both are bounded. Zero is empty. */
#pragma once

#include "session/cells/cell.h"

enum { SYMBOL_CLUSTERS = 16384, SYMBOL_LINKS = 2048 };

struct symbols {
	struct cluster *clusters;
	size_t count, room;
	uint16_t *slots; /* A hash table of cluster numbers plus one. */
	struct symbol_link *links;
	uint16_t last_link;
};

/* The glyph for a cluster, without its width. Once the table is full, its first character. */
uint32_t symbols_glyph(struct symbols *s, const struct cluster *cluster);

/* Only the latest links are kept: symbols_uri gives NULL for the others. */
uint16_t symbols_link(struct symbols *s, const char *uri);
const char *symbols_uri(const struct symbols *s, uint16_t link);

void symbols_free(struct symbols *s);

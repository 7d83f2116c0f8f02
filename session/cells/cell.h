/* A screen's cells, and the rules for which characters can share one. */
#pragma once

#include <stddef.h>

#include "session/cells/style.h"

enum { SCREEN_ROWS_MAX = 500, SCREEN_COLS_MAX = 1000, CLUSTER_MAX = 12, LINK_MAX_SIZE = 2048 };

enum {
	CELL_CODE = 0x1fffff,
	CELL_CLUSTER = 1 << 21, /* The code is a cluster's number rather than a character. */
	CELL_WIDE = 1 << 22,
	CELL_TAIL = 1 << 23, /* The second column of a wide cell. It has no code. */
};

/* All zero is empty. */
struct cell {
	uint32_t glyph;
	struct style style;
};

/* Characters that are drawn as one: a letter with its accents, a flag, a joined emoji. */
struct cluster {
	uint32_t count;
	uint32_t chars[CLUSTER_MAX];
};

/* A cell of the screen, and one of the screen or the scrollback, whose rows are numbered on. */
struct point {
	int row, col;
};
struct position {
	int64_t row;
	int col;
};

/* What a task's output can do besides drawing cells. */
enum effect_kind { EFFECT_BELL, EFFECT_TITLE, EFFECT_NOTIFY, EFFECT_CLIPBOARD, EFFECT_KINDS };

enum { JOINER = 0x200d, EMOJI_STYLE = 0xfe0f };

/* The characters of a glyph, given the table that numbers the clusters. An empty one is a space. */
static inline struct cluster cell_cluster(const struct cluster *table, uint32_t glyph)
{
	uint32_t code = glyph & CELL_CODE;

	return glyph & CELL_CLUSTER ? table[code] : (struct cluster){ 1, { code ? code : ' ' } };
}

/* False for controls, and for what would reorder the text around it. */
bool cell_allows(uint32_t c);

/* 0, 1 or 2 columns. These need a UTF-8 locale. */
int cell_width(uint32_t c);
int cluster_width(const struct cluster *cluster);

/* Whether c belongs with the cluster, whether or not there is room for it. */
bool cluster_takes(const struct cluster *cluster, uint32_t c);

bool cell_is_skin_tone(uint32_t c);

/* Whether a hyperlink may be offered: printable ASCII, and http, https or mailto. */
bool cell_allows_link(const char *uri);

#include "session/cells/cell.h"

#include <strings.h>
#include <wchar.h>

static bool within(uint32_t c, uint32_t first, uint32_t last)
{
	return c >= first && c <= last;
}

static bool is_pictograph(uint32_t c)
{
	return within(c, 0x203c, 0x2bff) || within(c, 0x1f000, 0x1faff) || c == 0xa9 || c == 0xae;
}

static bool is_flag_half(uint32_t c)
{
	return within(c, 0x1f1e6, 0x1f1ff);
}

bool cell_is_skin_tone(uint32_t c)
{
	return within(c, 0x1f3fb, 0x1f3ff);
}

bool cell_allows(uint32_t c)
{
	if (c < 0x61c)
		return c >= ' ' && !within(c, 0x7f, 0x9f);
	return c <= 0x10ffff && c != 0x61c && !within(c, 0x200e, 0x200f) &&
	       !within(c, 0x2028, 0x202e) && !within(c, 0x2066, 0x2069) &&
	       !within(c, 0xd800, 0xdfff);
}

int cell_width(uint32_t c)
{
	int width = wcwidth((wchar_t)c);

	/* Emoji that are newer than the C library are wide like the rest. */
	return width >= 0 ? width : within(c, 0x1f300, 0x1faff) ? 2 : 1;
}

int cluster_width(const struct cluster *cluster)
{
	uint32_t base = cluster->chars[0], next = cluster->count > 1 ? cluster->chars[1] : 0;
	bool keycap = within(base, '0', '9') || base == '#' || base == '*';

	if (is_flag_half(next) || cell_is_skin_tone(next) ||
	    (next == EMOJI_STYLE && (is_pictograph(base) || keycap)))
		return 2;
	return cell_width(base);
}

bool cluster_takes(const struct cluster *cluster, uint32_t c)
{
	uint32_t base = cluster->chars[0], last = cluster->chars[cluster->count - 1];

	if (cell_width(c) == 0)
		return true;
	if (is_flag_half(c) || is_flag_half(base))
		return is_flag_half(c) && is_flag_half(base) && cluster->count == 1;
	if (!is_pictograph(base) || !is_pictograph(c))
		return false;
	if (cell_is_skin_tone(c))
		return is_pictograph(last) && !cell_is_skin_tone(last) &&
		       (cluster->count == 1 || cluster_width(cluster) == 2);
	return last == JOINER && cluster_width(cluster) == 2;
}

bool cell_allows_link(const char *uri)
{
	for (size_t i = 0; uri[i]; i++)
		if (!within((unsigned char)uri[i], '!', '~') || i == LINK_MAX_SIZE - 1)
			return false;
	return !strncasecmp(uri, "https://", 8) || !strncasecmp(uri, "http://", 7) ||
	       !strncasecmp(uri, "mailto:", 7);
}

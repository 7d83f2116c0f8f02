#include "tui/panes/wrap.h"

#include <sys/param.h>
#include <wchar.h>

#include "base/text.h"

/* Returns the character's bytes, and moves the column past it. */
static size_t step(const char *text, size_t size, int *column)
{
	uint32_t c;
	size_t length = text_decode(text, size, &c);

	if (*text == '\t') {
		*column = wrap_tab(*column);
	} else if (length && text_printable(c)) {
		int width = wcwidth((wchar_t)c);

		*column += width < 0 ? 1 : width;
	} else {
		AUTO_BUF struct buf escaped = { 0 };

		text_escape(&escaped, text, MAX(length, 1));
		*column += (int)escaped.len;
	}
	return MAX(length, 1);
}

size_t wrap_row(const char *text, size_t size, int width)
{
	/* Combining marks take no column, so a row needs an end in bytes too. */
	size_t at = 0, most = MIN(size, 16 * (size_t)width);

	for (int column = 0; at < most;) {
		size_t length = 1;

		if (text[at] >= ' ' && text[at] <= '~')
			column++;
		else
			length = step(text + at, size - at, &column);
		if (column > width && at)
			break;
		at += length;
	}
	for (size_t end = at; at < size && end > at / 2; end--)
		if (text[end - 1] == ' ')
			return end;
	return at;
}

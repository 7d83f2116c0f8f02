#include "tui/panes/wrap.h"

#include <string.h>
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

/* Whether all of it is ASCII from the space on, but for DEL. It takes eight bytes at a time. */
static bool is_plain(const char *text, size_t size)
{
	const uint64_t ones = UINT64_MAX / 255;
	uint64_t odd = 0, word;

	for (size_t at = 0; at < size; at += sizeof word) {
		memcpy(&word, text + MIN(at, size - sizeof word), sizeof word);
		odd |= word | (word - ' ' * ones) | (word + ones);
	}
	return !(odd & 0x80 * ones);
}

size_t wrap_row(const char *text, size_t size, int width)
{
	/* Combining marks take no column, so a row needs an end in bytes too. */
	size_t at = 0, most = MIN(size, 16 * (size_t)width);

	/* No byte takes more than four columns. */
	if (size <= (size_t)width / 4)
		return size;
	if (MIN(size, (size_t)width) >= sizeof(uint64_t) &&
	    is_plain(text, MIN(size, (size_t)width)))
		at = MIN(size, (size_t)width);
	for (int column = (int)at; at < most;) {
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

#include "tui/panes/words.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>

#include "base/mem.h"

/* Of the pairs of words that are compared. With more, all between the common ends has changed. */
enum { PAIRS_MAX = 1 << 16 };

static int class_of(char c)
{
	unsigned char byte = (unsigned char)c;

	if (byte >= 0x80 || isalnum(byte) || c == '_')
		return 'w';
	return c == ' ' || c == '\t' ? ' ' : 0;
}

static size_t word_length(const char *text)
{
	size_t n = 1;

	while (class_of(text[0]) && class_of(text[n]) == class_of(text[0]))
		n++;
	return n;
}

struct word {
	const char *text;
	size_t length;
};

static struct word *split(const char *text, size_t *count)
{
	struct word *words = xcalloc(strlen(text) + 1, sizeof *words);

	for (*count = 0; *text; text += words[(*count)++].length)
		words[*count] = (struct word){ text, word_length(text) };
	return words;
}

static bool same(const struct word *a, const struct word *b)
{
	return a->length == b->length && memcmp(a->text, b->text, a->length) == 0;
}

/* Marks those of a's words that are not in a longest common subsequence with b. */
static size_t mark(const struct word *a, size_t rows, const struct word *b, size_t columns,
		   const char *text, bool *changed)
{
	size_t width = (rows * columns > PAIRS_MAX ? 0 : columns) + 1, marked = 0;
	AUTO_FREE uint16_t *longest = xcalloc((rows + 1) * width, sizeof *longest);

	for (size_t i = rows; i--;)
		for (size_t j = width - 1; j--;) {
			uint16_t *at = &longest[i * width + j];

			*at = same(&a[i], &b[j]) ? at[width + 1] + 1 : MAX(at[1], at[width]);
		}
	for (size_t i = 0, j = 0; i < rows; i++) {
		const uint16_t *row = &longest[i * width];

		while (j + 1 < width && !same(&a[i], &b[j]) && row[j + 1] > row[j + width])
			j++;
		if (j + 1 < width && same(&a[i], &b[j])) {
			j++;
		} else {
			memset(changed + (a[i].text - text), true, a[i].length);
			marked += a[i].length;
		}
	}
	return marked;
}

void words_compare(const char *text, const char *other, bool *changed)
{
	size_t size = strlen(text), indent = strspn(text, " \t"), rows, columns, start = 0;
	AUTO_FREE struct word *a = split(text, &rows), *b = split(other, &columns);

	while (start < MIN(rows, columns) && same(&a[start], &b[start]))
		start++;
	for (; start < MIN(rows, columns) && same(&a[rows - 1], &b[columns - 1]); rows--)
		columns--;
	memset(changed, false, size);
	if (mark(a + start, rows - start, b + start, columns - start, text, changed) * 4 >
	    (size - indent) * 3)
		memset(changed, false, size);
}

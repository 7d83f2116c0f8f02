#include "session/screen/glance.h"

#include <ctype.h>
#include <string.h>

enum { SAMPLE_SIZE = 16 };

const char *glance_last_word(const char *text)
{
	const char *at = text + strlen(text);

	while (at > text && !strchr(" \t\n", at[-1]))
		at--;
	return at;
}

static bool is_word(char c)
{
	return isalnum((unsigned char)c);
}

static bool ends_in_word(const char *row, size_t size, const char *word)
{
	const char *at = row, *end = row + size;

	while ((at = memmem(at, (size_t)(end - at), word, strlen(word)))) {
		const char *after = at + strlen(word);

		while (after < end && !is_word(*after))
			after++;
		if (after == end && (at == row || !is_word(at[-1])))
			return true;
		at++;
	}
	return false;
}

/* Up to the first control, which is typed as something else. */
static size_t sample_size(const char *text)
{
	size_t size = 1;

	while (size < SAMPLE_SIZE && (unsigned char)text[size] >= ' ')
		size++;
	return size;
}

/* A row with the message's start or its last word, or with a note such as [Pasted text]. */
static bool looks_like_message(const char *text, const char *row, size_t size)
{
	const char *first = text + strspn(text, " \t\n"), *last = glance_last_word(text);

	return (*first && memmem(row, size, first, sample_size(first))) ||
	       (*last && ends_in_word(row, size, last)) || memmem(row, size, "[Paste", 6) ||
	       memmem(row, size, "[paste", 6) || memmem(row, size, "[Image", 6);
}

static size_t count_rows(const char *screen, const char *wanted, size_t wanted_size)
{
	size_t count = 0;

	for (size_t size; *screen; screen += size + (screen[size] != '\0')) {
		size = strcspn(screen, "\n");
		count += size == wanted_size && memcmp(screen, wanted, size) == 0;
	}
	return count;
}

/* A busy agent moves its earlier rows about, so only one that is new counts. */
bool glance_shows(const char *text, const char *before, const char *now)
{
	const char *row = now;

	for (size_t size; *row; row += size + (row[size] != '\0')) {
		size = strcspn(row, "\n");
		if (looks_like_message(text, row, size) &&
		    count_rows(now, row, size) > count_rows(before, row, size))
			return true;
	}
	return false;
}

bool glance_same_words(const char *a, const char *b)
{
	for (;; a++, b++) {
		while (*a && !is_word(*a))
			a++;
		while (*b && !is_word(*b))
			b++;
		if (*a != *b || !*a)
			return *a == *b;
	}
}

static const char *next_row(const char *row)
{
	const char *end = strchr(row, '\n');

	return end ? end + 1 : row + strlen(row);
}

static const char *last_row_like(const char *text, const char *screen)
{
	const char *found = NULL;

	for (const char *row = screen; *row; row = next_row(row))
		if (looks_like_message(text, row, strcspn(row, "\n")))
			found = row;
	return found;
}

bool glance_grew_a_line(const char *text, const char *before, const char *now)
{
	const char *was = last_row_like(text, before), *is = last_row_like(text, now);

	if (!was || !is || strncmp(was, is, (size_t)(next_row(was) - was)) != 0)
		return false;
	was = next_row(was);
	is = next_row(is);

	size_t gap = strspn(was, " \n"), new_gap = strspn(is, " \n");
	size_t below = (size_t)(next_row(was + gap) - (was + gap)) + SAMPLE_SIZE;

	return was[gap] && new_gap > gap && strncmp(was + gap, is + new_gap, below) == 0;
}

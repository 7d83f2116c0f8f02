#include "tui/panes/words.h"

#include <ctype.h>
#include <git2.h>
#include <string.h>

#include "base/buf.h"

/* libgit2 compares lines, so each word becomes a line. */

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

static void spread(const char *text, struct buf *out)
{
	for (size_t n; *text; text += n) {
		n = word_length(text);
		buf_add(out, *text == '\n' ? "\r" : text, n);
		buf_putc(out, '\n');
	}
}

struct marker {
	const char *text;
	bool *changed;
	size_t at, marked;
	int word; /* The number, from 1, of the one at `at`. */
};

static int mark_hunk(const git_diff_delta *delta, const git_diff_hunk *hunk, void *arg)
{
	struct marker *m = arg;

	(void)delta;
	for (; m->text[m->at] && m->word < hunk->new_start + hunk->new_lines; m->word++) {
		size_t n = word_length(m->text + m->at);

		if (m->word >= hunk->new_start) {
			memset(m->changed + m->at, true, n);
			m->marked += n;
		}
		m->at += n;
	}
	return 0;
}

void words_compare(const char *text, const char *other, bool *changed)
{
	AUTO_BUF struct buf old = { 0 }, new = { 0 };
	struct marker m = { .text = text, .changed = changed, .word = 1 };
	size_t size = strlen(text), indent = strspn(text, " \t");
	git_diff_options options;

	memset(changed, false, size);
	if (git_libgit2_init() < 0)
		return;
	spread(other, &old);
	spread(text, &new);
	git_diff_options_init(&options, GIT_DIFF_OPTIONS_VERSION);
	options.context_lines = 0;
	options.flags = GIT_DIFF_FORCE_TEXT;
	git_diff_buffers(old.data, old.len, NULL, new.data, new.len, NULL, &options, NULL, NULL,
			 mark_hunk, NULL, &m);
	if (m.marked * 4 > (size - indent) * 3)
		memset(changed, false, size);
}

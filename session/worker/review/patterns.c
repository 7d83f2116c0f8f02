#include "session/worker/review/patterns.h"

#include <fnmatch.h>
#include <string.h>

#include "base/mem.h"
#include "base/text.h"

enum { PATTERNS_MAX = 5000, PATTERN_BYTES_MAX = 1024 };

static bool add(struct patterns *p, const char *glob, enum pattern_answer answer)
{
	struct pattern it = { .only_dirs = text_ends(glob, "/"), .answer = answer };

	if (p->count == PATTERNS_MAX || strlen(glob) > PATTERN_BYTES_MAX)
		return false;
	strv_split(&it.parts, glob, "/");
	it.anchored = *glob == '/' || it.parts.count > 1;
	/* No path has an empty name. */
	if (!it.parts.count || strstr(glob, "//")) {
		strv_free(&it.parts);
		return true;
	}
	p->items = xgrow(p->items, &p->room, p->count, sizeof it);
	p->items[p->count++] = it;
	return true;
}

static void split_lines(struct strv *lines, const char *text)
{
	strv_split(lines, text + (text_starts(text, "\xef\xbb\xbf") ? 3 : 0), "\n");
}

/* A backslash keeps a space. */
static void trim_end(char *line)
{
	size_t kept = 0;

	if (text_ends(line, "\r"))
		line[strlen(line) - 1] = '\0';
	for (size_t i = 0; line[i]; i++) {
		bool escaped = line[i] == '\\' && line[i + 1];

		i += escaped;
		if (escaped || line[i] != ' ')
			kept = i + 1;
	}
	line[kept] = '\0';
}

bool patterns_read_ignores(struct patterns *p, const char *text)
{
	AUTO_STRV struct strv lines = { 0 };

	split_lines(&lines, text);
	for (size_t i = 0; i < lines.count; i++) {
		char *line = lines.items[i];
		bool negated = *line == '!';

		trim_end(line);
		if (*line != '#' && !add(p, line + negated, negated ? PATTERN_NO : PATTERN_YES))
			return false;
	}
	return true;
}

static enum pattern_answer answer_of(const char *word, const char *attribute)
{
	bool unset = *word == '-' || *word == '!';

	if (!text_starts(word + unset, attribute))
		return PATTERN_SILENT;

	const char *value = word + unset + strlen(attribute);

	if (*value && *value != '=')
		return PATTERN_SILENT;
	return !unset && (!*value || strcmp(value, "=true") == 0) ? PATTERN_YES : PATTERN_NO;
}

bool patterns_read_attribute(struct patterns *p, const char *text, const char *attribute)
{
	AUTO_STRV struct strv lines = { 0 };

	split_lines(&lines, text);
	for (size_t i = 0; i < lines.count; i++) {
		AUTO_STRV struct strv words = { 0 };
		enum pattern_answer answer = PATTERN_SILENT;

		strv_split(&words, lines.items[i], " \t\r");
		for (size_t j = words.count; j-- > 1 && !answer;)
			answer = answer_of(words.items[j], attribute);
		if (answer && !strchr("#!\"", *words.items[0]) &&
		    !text_starts(words.items[0], "[attr]") && !add(p, words.items[0], answer))
			return false;
	}
	return true;
}

/* "**" is any number of names, and at the end at least one. Only the last one is ever retried. */
static bool matches_all(const struct strv *parts, char *const names[], size_t count)
{
	size_t part = 0, name = 0, retry_part = 0, retry_name = 0;

	while (name < count) {
		if (part < parts->count && strcmp(parts->items[part], "**") == 0) {
			if (++part == parts->count)
				return true;
			retry_part = part;
			retry_name = name;
		} else if (part < parts->count &&
			   fnmatch(parts->items[part], names[name], 0) == 0) {
			part++;
			name++;
		} else if (retry_part) {
			part = retry_part;
			name = ++retry_name;
		} else {
			return false;
		}
	}
	return part == parts->count;
}

enum pattern_answer patterns_match(const struct patterns *p, char *const names[], size_t count,
				   bool is_dir)
{
	for (size_t i = p->count; count && i--;) {
		const struct pattern *it = &p->items[i];

		if ((is_dir || !it->only_dirs) &&
		    (it->anchored ? matches_all(&it->parts, names, count)
				  : fnmatch(it->parts.items[0], names[count - 1], 0) == 0))
			return it->answer;
	}
	return PATTERN_SILENT;
}

void patterns_free(struct patterns *p)
{
	for (size_t i = 0; i < p->count; i++)
		strv_free(&p->items[i].parts);
	free(p->items);
	*p = (struct patterns){ 0 };
}

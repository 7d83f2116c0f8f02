#include "secrets/dotenv.h"

#include <string.h>

#include "base/text.h"

#define BLANKS " \t"
#define NAME_BYTES "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-"

struct secret *dotenv_read(int fd, const char *what, struct err *e)
{
	AUTO_SECRET struct secret *raw = secret_read(fd, what, DOTENV_SIZE_MAX, e);

	if (!raw || text_check_encoding(what, raw->bytes, raw->size, e) < 0)
		return NULL;
	size_t bom = text_starts(secret_text(raw), "\xef\xbb\xbf") ? 3 : 0;

	return secret_new(raw->bytes + bom, raw->size - bom);
}

static size_t skip(const char *text, size_t at, const char *bytes)
{
	return at + strspn(text + at, bytes);
}

static size_t line_end(const char *text, size_t at)
{
	return at + strcspn(text + at, "\r\n");
}

static size_t past_line(const char *text, size_t at)
{
	at = line_end(text, at);
	return at + (text_starts(text + at, "\r\n") ? 2 : text[at] != 0);
}

/* Reads "[export] NAME =" or "NAME: ". Returns the offset after it, or 0. */
static size_t read_name(const char *text, size_t at, char *name)
{
	size_t word = strlen("export");

	if (text_starts(text + at, "export") && strspn(text + at + word, BLANKS) &&
	    text[skip(text, at + word, BLANKS)] != '=')
		at = skip(text, at + word, BLANKS);

	size_t size = strspn(text + at, NAME_BYTES), sign = skip(text, at + size, BLANKS);

	if (size == 0 || size > DOTENV_NAME_MAX ||
	    (text[sign] != '=' && !text_starts(text + sign, ": ")))
		return 0;
	memcpy(name, text + at, size);
	name[size] = 0;
	return sign + 1;
}

static void read_bare(const char *text, struct dotenv_line *line)
{
	size_t end = line->value_start, last = line_end(text, end);

	while (end < last && !(text[end] == '#' && strchr(BLANKS, text[end - 1])))
		end++;
	while (end > line->value_start && strchr(BLANKS, text[end - 1]))
		end--;
	line->value_end = end;
	line->end = past_line(text, end);
}

static void read_quoted(const char *text, struct dotenv_line *line)
{
	size_t end = ++line->value_start;

	while (text[end] && text[end] != line->quote)
		end += line->quote == '"' && text[end] == '\\' && text[end + 1] ? 2 : 1;
	line->value_end = end;
	line->end = past_line(text, end);
	if (!text[end])
		line->fault = "a quote is not closed";
	else if (!strchr("#\r\n", text[skip(text, end + 1, BLANKS)]))
		line->fault = "there is text after the closing quote";
}

/* A disabled variable's quotes cannot reach past its line, so its value is all that is left. */
static void read_comment(const char *text, size_t at, struct dotenv_line *line)
{
	size_t after = read_name(text, skip(text, at, "#" BLANKS), line->name);

	line->kind = DOTENV_COMMENT;
	if (!after || text[after - 1] != '=') {
		line->name[0] = 0;
		return;
	}
	line->value_start = skip(text, after, BLANKS "\"'");
	read_bare(text, line);
	if (line->value_end > line->value_start && strchr("\"'", text[line->value_end - 1]))
		line->value_end--;
}

static void read_variable(const char *text, size_t at, struct dotenv_line *line)
{
	size_t after = read_name(text, at, line->name);

	line->value_start = skip(text, after, BLANKS);
	if (!after) {
		line->fault = "expected NAME=VALUE";
	} else if (text[line->value_start] && strchr("\"'`", text[line->value_start])) {
		line->quote = text[line->value_start];
		read_quoted(text, line);
	} else {
		read_bare(text, line);
	}
	line->kind = line->fault ? DOTENV_UNREADABLE : DOTENV_VARIABLE;
}

bool dotenv_next(const struct secret *file, struct dotenv_line *line)
{
	const char *text = secret_text(file);
	unsigned number = line->number ? line->number : 1;
	size_t start = line->end, at = skip(text, start, BLANKS);

	if (!text[start])
		return false;
	for (size_t i = line->start; i < start; i = past_line(text, i))
		number++;
	*line = (struct dotenv_line){ .number = number,
				      .start = start,
				      .end = past_line(text, at) };
	if (text[at] == '#')
		read_comment(text, at, line);
	else if (at != line_end(text, at))
		read_variable(text, at, line);
	return true;
}

struct secret *dotenv_value(const struct secret *file, const struct dotenv_line *line)
{
	static const char escapes[] = "nrt\"\\$", meanings[] = "\n\r\t\"\\$";
	const char *text = secret_text(file);
	struct secret *value = secret_new(NULL, line->value_end - line->value_start);
	size_t size = 0;

	for (size_t i = line->value_start; i < line->value_end; i++) {
		const char *escape = line->quote == '"' && text[i] == '\\' && text[i + 1]
					     ? strchr(escapes, text[i + 1])
					     : NULL;
		char c = escape ? meanings[escape - escapes] : text[i];

		i += escape || text_starts(text + i, "\r\n");
		value->bytes[size++] = (unsigned char)(c == '\r' && !escape ? '\n' : c);
	}
	value->size = size;
	return value;
}

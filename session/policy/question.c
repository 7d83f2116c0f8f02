#include "session/policy/question.h"

#include <ctype.h>
#include <string.h>

#include "base/mem.h"
#include "base/text.h"

bool question_at_cursor(const char *line)
{
	static const char *const choices[] = { "[y/n", "(y/n", "(yes/no", "[yes/no", "(y)es/(n)o" };
	size_t size = strlen(line);

	while (size && isspace((unsigned char)line[size - 1]))
		size--;
	for (size_t i = 0; i < COUNT(choices); i++)
		if (strcasestr(line, choices[i]))
			return true;
	return size && line[size - 1] == '?';
}

static bool is_consent(const char *item)
{
	size_t digits = strspn(item, "0123456789");

	if (!digits || !text_starts(item + digits, ". "))
		return false;
	item += digits + strlen(". ");
	return text_starts(item, "Yes") || text_starts(item, "Allow") || text_starts(item, "No,") ||
	       text_starts(item, "No\n") || text_starts(item, "No ");
}

bool question_in_menu(const char *screen)
{
	static const char *const marks[] = { "❯ ", "› ", "● ", "> " };

	for (size_t i = 0; i < COUNT(marks); i++)
		for (const char *at = screen; (at = strstr(at, marks[i])); at++)
			if (is_consent(at + strlen(marks[i])))
				return true;
	return strstr(screen, "Permission required") && strstr(screen, "Allow once");
}

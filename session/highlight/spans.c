#include "session/highlight/spans.h"

#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "session/highlight/messages.h"

#define OPENING "<span class=\"hljs-"

static const struct {
	const char *name;
	enum ink ink;
} classes[] = {
	{ "keyword", INK_KEYWORD },  { "meta-keyword", INK_KEYWORD },
	{ "name", INK_KEYWORD },     { "selector-tag", INK_KEYWORD },
	{ "string", INK_STRING },    { "meta-string", INK_STRING },
	{ "regexp", INK_STRING },    { "code", INK_STRING },
	{ "comment", INK_COMMENT },  { "quote", INK_COMMENT },
	{ "number", INK_NUMBER },    { "literal", INK_NUMBER },
	{ "symbol", INK_NUMBER },    { "bullet", INK_NUMBER },
	{ "title", INK_NAME },       { "section", INK_NAME },
	{ "attr", INK_NAME },        { "attribute", INK_NAME },
	{ "selector-id", INK_NAME }, { "selector-class", INK_NAME },
	{ "type", INK_TYPE },        { "built_in", INK_TYPE },
	{ "variable", INK_TYPE },    { "meta", INK_TYPE },
	{ "subst", INK_NONE },
};

/* A class that has no ink of its own keeps the one around it. */
static char ink_of(const char *tag, char outer)
{
	const char *name = text_starts(tag, OPENING) ? tag + strlen(OPENING) : "";

	for (size_t i = 0; i < COUNT(classes); i++)
		if (text_starts(name, classes[i].name) && name[strlen(classes[i].name)] == '"')
			return (char)classes[i].ink;
	return outer;
}

void spans_to_inks(const char *html, struct buf *inks)
{
	AUTO_BUF struct buf open = { 0 };

	buf_putc(&open, INK_NONE);
	while (*html) {
		char ink = open.data[open.len - 1];

		if (*html != '<')
			buf_putc(inks, ink);
		else if (html[1] != '/')
			buf_putc(&open, ink_of(html, ink));
		else if (open.len > 1)
			buf_resize(&open, open.len - 1);
		if (*html == '<' || *html == '&')
			html += strcspn(html, *html == '<' ? ">" : ";");
		html += *html != '\0';
	}
}

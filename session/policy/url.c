#include "session/policy/url.h"

#include <string.h>

#include "base/mem.h"
#include "base/percent.h"
#include "base/text.h"

static const struct {
	const char *prefix;
	int port;
} schemes[] = {
	{ "https://", 443 }, { "http://", 80 },  { "wss://", 443 }, { "ws://", 80 },
	{ "ssh://", 22 },    { "git://", 9418 }, { "tcp://", 0 },   { "postgres://", 5432 }
};

int url_parse(const char *text, struct url *out, struct err *e)
{
	const char *mark = strstr(text, "://");
	int port = 443;

	text += strspn(text, " \t");
	if (mark && mark < text + strcspn(text, "/")) {
		size_t i = 0;

		while (i < COUNT(schemes) &&
		       strncasecmp(text, schemes[i].prefix, strlen(schemes[i].prefix)) != 0)
			i++;
		port = i < COUNT(schemes) ? schemes[i].port : 0;
		text = mark + 3;
	}
	size_t size = strcspn(text, "/?# \t\r\n");
	const char *login = memrchr(text, '@', size), *host = login ? login + 1 : text;
	*out = (struct url){ .tls = port == 443, .has_login = login, .rest = text + size };
	if (!address_endpoint(host, (size_t)(out->rest - host), &out->at))
		return err_set(e, 0,
			       "the URL has no valid host; write it as https://HOST[:PORT]/PATH");
	if (!out->at.port)
		out->at.port = port;
	return out->at.port ? 0
			    : err_set(e, 0, "the URL needs a port, as its scheme has no usual one");
}

static void spell(struct buf *out, const char *segment, size_t size)
{
	for (size_t i = 0; i < size; i++) {
		int byte = percent_byte(segment + i, size - i);

		if (byte < 0) {
			percent_encode(out, segment + i, 1, "!$&'()*+,;=:@");
			continue;
		}
		percent_encode(out, &(char){ (char)byte }, 1, "");
		i += 2;
	}
}

/* Some servers take these for a separator, an end, a dot segment, or decode them a second time. */
static bool is_doubtful(const char *segment)
{
	static const char *const marks[] = { "%2F",   "%5C",   "%00",   "%252E", "%252e",
					     "%252F", "%252f", "%255C", "%255c", NULL };

	for (const char *const *mark = marks; *mark; mark++)
		if (strstr(segment, *mark))
			return true;
	return text_starts(segment, "..;") || text_starts(segment, ".;") ||
	       text_starts(segment, "..%");
}

char *url_path_normalise(const char *target, bool *ambiguous)
{
	AUTO_BUF struct buf path = { 0 };
	const char *end = target + strcspn(target, "?#");
	bool doubt = *end == '#', folder = true, merged = false;

	for (const char *at = target + (*target == '/'); at <= end;) {
		AUTO_BUF struct buf segment = { 0 };
		size_t size = strcspn(at, "/?#");

		spell(&segment, at, size);
		const char *word = buf_text(&segment);
		bool up = strcmp(word, "..") == 0;

		/* "/a//.." is "/" to those who merge slashes first, and "/a/" to the rest. */
		doubt |= is_doubtful(word) || (up && merged);
		merged |= size == 0;
		folder = up || size == 0 || strcmp(word, ".") == 0;
		if (up && path.len > 0)
			buf_resize(&path, (size_t)(strrchr(path.data, '/') - path.data));
		else if (!folder)
			buf_printf(&path, "/%s", word);
		at += size + 1;
	}
	if (folder)
		buf_putc(&path, '/');
	if (ambiguous)
		*ambiguous = doubt;
	return buf_take(&path);
}

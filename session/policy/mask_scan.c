/* Judging one value, finding tokens in free text, and the two formats that need little else. */
#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/mem.h"
#include "base/text.h"
#include "secrets/dotenv.h"
#include "secrets/placeholder.h"
#include "session/policy/mask_scan.h"

enum { TOKEN_MIN = 20, URL_MAX = 4096 };

#define SPACE " \t\r\n"
#define DIGITS "0123456789"

static void append(struct mask_scan *s, struct mask_found *list, const struct mask_value *v)
{
	/* Several readings may find the same value. */
	s->overflowed |= list->count >= 2 * (size_t)MASK_VALUES_MAX;
	if (s->overflowed || v->from >= v->to)
		return;
	list->values = xgrow(list->values, &list->room, list->count, sizeof *list->values);
	list->values[list->count++] = *v;
}

void scan_add(struct mask_scan *s, size_t from, size_t to, enum mask_kind kind,
	      enum mask_evidence evidence)
{
	struct mask_value v = { .from = from,
				.to = to,
				.kind = kind,
				.evidence = evidence,
				.bound = s->bound,
				.in_url = s->in_url };

	if (evidence == MASK_NAMED && scan_is_token(s->text + from, to - from))
		v.evidence = MASK_CERTAIN;
	text_copy(v.name, sizeof v.name, s->name);
	text_copy(v.host, sizeof v.host, s->host);
	append(s, s->found, &v);
}

static void copy_word(char out[MASK_NAME_MAX + 1], const char *word, size_t size)
{
	size = size > MASK_NAME_MAX ? MASK_NAME_MAX : size;
	memcpy(out, word, size);
	out[size] = 0;
}

void scan_set_name(struct mask_scan *s, size_t from, size_t to)
{
	copy_word(s->name, s->text + from, to - from);
}

static size_t until(const struct mask_scan *s, size_t at, size_t end, const char *stops)
{
	while (at < end && !strchr(stops, s->text[at]))
		at++;
	return at;
}

void scan_set_host(struct mask_scan *s, size_t from, size_t to)
{
	const char *slashes = memmem(s->text + from, to - from, "//", 2);
	size_t start = slashes ? (size_t)(slashes - s->text) + 2 : from;
	size_t end = until(s, start, to, "/?#\"'" SPACE);
	const char *at = memrchr(s->text + start, '@', end - start);

	start = at ? (size_t)(at - s->text) + 1 : start;
	copy_word(s->host, s->text + start, end - start);
	s->bound = true;
}

bool scan_is_token(const char *word, size_t size)
{
	return dotenv_looks_random(word, size) ||
	       (size >= TOKEN_MIN && placeholder_has_issuer(word, size));
}

/* $NAME, $(command), ${NAME:-default} and opencode's {env:NAME} only say where a secret is. */
static bool is_reference(const char *value, size_t size)
{
	if (size > 2 && value[0] == '$' && value[1] == '(')
		return value[size - 1] == ')';
	if (text_starts(value, "{env:") || text_starts(value, "{file:") ||
	    text_starts(value, "${env:") || text_starts(value, "${input:"))
		return memchr(value, '}', size) == value + size - 1;
	return dotenv_is_plain(value, size) ||
	       (size > 2 && value[0] == '$' &&
		strspn(value + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_") >= size - 1);
}

/* The scheme of an Authorization header stays, so that the placeholder stands for the token. */
static size_t scheme_size(const char *value, size_t size)
{
	static const char *const schemes[] = { "bearer ", "basic ", "token " };

	for (size_t i = 0; i < COUNT(schemes); i++)
		if (size > strlen(schemes[i]) &&
		    !strncasecmp(value, schemes[i], strlen(schemes[i])))
			return strlen(schemes[i]);
	return 0;
}

bool scan_value(struct mask_scan *s, size_t from, size_t to, bool secret_name)
{
	int choice = s->policy && s->name[0] ? s->policy->choose(s->policy->arg, s->name) : 0;

	if (choice < 0)
		append(s, &s->shown, &(struct mask_value){ .from = from, .to = to });
	if (choice > 0)
		scan_add(s, from, to, MASK_TEXT, secret_name ? MASK_NAMED : MASK_GUESSED);
	if (choice)
		return true;
	if (scan_keys(s, from, to))
		return text_starts(s->text + from, "-----") || text_starts(s->text + from, "AGE-");
	from += scheme_size(s->text + from, to - from);
	if (!secret_name || is_reference(s->text + from, to - from))
		return false;
	scan_add(s, from, to, MASK_TEXT, MASK_NAMED);
	return true;
}

static void add_credential(struct mask_scan *s, size_t from, size_t to, bool password)
{
	const char *word = s->text + from;

	s->in_url = true;
	if (password ? !is_reference(word, to - from) && !text_starts(word, "x-oauth-basic@")
		     : dotenv_looks_random_joined(word, to - from) ||
			       placeholder_has_issuer(word, to - from))
		scan_add(s, from, to, MASK_TEXT, MASK_NAMED);
	s->in_url = false;
}

/*
 * Takes what follows "://", and returns where the host ends. People leave "@" and "/" in
 * passwords, so the last "@" ends one.
 */
static size_t scan_url(struct mask_scan *s, size_t from, size_t limit, unsigned flags)
{
	const char *text = s->text;
	size_t end = limit - from > URL_MAX ? from + URL_MAX : limit;
	const char *next = memmem(text + from, end - from, "://", 3);

	end = until(s, from, next ? (size_t)(next - text) : end,
		    flags & SCAN_ONE_VALUE ? "\r\n" : "\"" SPACE);

	size_t user = until(s, from, end, ":/"), port = user + 1;
	bool colon = user < end && text[user] == ':';

	port += colon ? strspn(text + port, DIGITS) : 0;
	bool has_password = colon && text[from] != '[' &&
			    !(port > user + 1 && (port >= end || text[port] == '/'));
	const char *at = memrchr(text + from, '@', (has_password ? end : user) - from);
	size_t host = at ? (size_t)(at - text) + 1 : from;

	if (at && (flags & SCAN_BIND))
		scan_set_host(s, host, until(s, host, end, "/"));
	if (at)
		add_credential(s, from, user < host ? user : host - 1, false);
	if (has_password && host > user)
		add_credential(s, user + 1, host - 1, true);
	else if (has_password && end == s->size) /* The rest has yet to be written. */
		add_credential(s, user + 1, end, true);
	return until(s, host, end, "/?");
}

static bool is_token_byte(char c)
{
	return isalnum((unsigned char)c) || (c && strchr("_-+/.", c));
}

static bool is_checksum(const char *text, size_t at)
{
	return text_starts(text + at, "sha256-") || text_starts(text + at, "sha512-") ||
	       (at >= strlen("sha256:") && text_starts(text + at - strlen("sha256:"), "sha256:"));
}

static bool is_wanted(const char *word, size_t size, unsigned flags)
{
	if (flags & SCAN_RANDOM)
		return scan_is_token(word, size);
	return size >= TOKEN_MIN && placeholder_has_issuer(word, size) &&
	       dotenv_looks_random(word, size);
}

void scan_tokens(struct mask_scan *s, size_t from, size_t to, unsigned flags)
{
	const char *text = s->text;

	while (from < to) {
		size_t end = from;

		if (to - from > 3 && text_starts(text + from, "://")) {
			from = scan_url(s, from + 3, to, flags);
			from += from < to && text[from] == '/';
			continue;
		}
		while (end < to && is_token_byte(text[end]))
			end++;
		size_t padded = end;

		while (padded < to && text[padded] == '=')
			padded++;
		if (is_wanted(text + from, end - from, flags) && !is_checksum(text, from))
			scan_add(s, from, padded < to && is_token_byte(text[padded]) ? end : padded,
				 MASK_TEXT, MASK_GUESSED);
		from = end > from ? end : from + 1 + (text[from] == '\\' && text[from + 1] == 'n');
	}
}

/* A URL keeps its shape. In any other value, one secret part makes all of it secret. */
static void scan_variable(struct mask_scan *s, size_t from, size_t to)
{
	const char *value = s->text + from, *scheme = memmem(value, to - from, "://", 3);
	size_t part_from, part_to;

	if (scan_value(s, from, to, dotenv_name_is_secret(s->name)))
		return;
	if (scheme) {
		const char *tail = memrchr(scheme, '@', (size_t)(s->text + to - scheme));

		scan_tokens(s, from, to, SCAN_RANDOM | SCAN_ONE_VALUE);
		scan_assignments(s, tail ? (size_t)(tail - s->text) : from, to);
	} else if (dotenv_secret_part("", value, to - from, &part_from, &part_to) ||
		   scan_is_token(value, to - from)) {
		scan_add(s, from, to, MASK_TEXT, MASK_GUESSED);
	} else if (memchr(value, '{', to - from)) {
		scan_assignments(s, from, to);
	}
}

void scan_env(struct mask_scan *s)
{
	for (struct dotenv_line line = { 0 }; !s->overflowed && dotenv_next(s->file, &line);) {
		bool variable = line.name[0] && !line.fault;

		s->name[0] = 0;
		if (line.fault) {
			scan_add(s, line.start, line.end, MASK_UNREADABLE, MASK_GUESSED);
			continue;
		}
		/* A comment may quote a token, and a name may really be a piece of one. */
		scan_tokens(s, line.start, variable ? line.value_start : line.end, SCAN_RANDOM);
		if (!variable)
			continue;
		scan_tokens(s, line.value_end, line.end, SCAN_RANDOM);
		if (!scan_is_token(line.name, strlen(line.name)))
			text_copy(s->name, sizeof s->name, line.name);
		scan_variable(s, line.value_start, line.value_end);
	}
}

static bool next_word(const struct mask_scan *s, size_t *at, size_t *from, size_t *to)
{
	*from = *at + strspn(s->text + *at, SPACE);
	if (s->text[*from] != '"') {
		*at = *to = until(s, *from, s->size, SPACE);
		return *to > *from;
	}
	for (*to = ++*from; *to < s->size && s->text[*to] != '"';)
		*to += s->text[*to] == '\\' && *to + 1 < s->size ? 2 : 1;
	*at = *to + (*to < s->size);
	return true;
}

void scan_netrc(struct mask_scan *s)
{
	enum { OTHER, MACHINE, LOGIN, PASSWORD } before = OTHER;
	size_t comment_end = 0;

	s->bound = true;
	for (size_t at = 0, from, to; next_word(s, &at, &from, &to);) {
		/* A comment that ends in a keyword must not swallow the next line's. */
		if (comment_end && from > comment_end) {
			before = OTHER;
			comment_end = 0;
		}
		if (before == OTHER && !comment_end && s->text[from] == '#')
			comment_end = until(s, from, s->size, "\r\n");
		if (before == MACHINE)
			scan_set_host(s, from, to);
		if (before == LOGIN)
			scan_tokens(s, from, to, SCAN_RANDOM);
		if (before == PASSWORD)
			scan_value(s, from, to, true);
		if (before != OTHER) {
			before = OTHER;
			continue;
		}
		s->name[0] = 0;
		scan_tokens(s, from, to, SCAN_RANDOM);
		scan_set_name(s, from, to);
		if (strcasecmp(s->name, "default") == 0)
			s->host[0] = 0;
		else if (strcasecmp(s->name, "machine") == 0)
			before = MACHINE;
		else if (strcasecmp(s->name, "login") == 0)
			before = LOGIN;
		else if (strcasecmp(s->name, "password") == 0 ||
			 strcasecmp(s->name, "account") == 0)
			before = PASSWORD;
	}
}

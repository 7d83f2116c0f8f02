#include "session/gate/head.h"

#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "session/policy/url.h"

bool head_add(struct head *h, const char *name, size_t name_size, const char *value, size_t size)
{
	if (h->count >= HEAD_FIELDS_MAX || h->size + name_size + size > HEAD_MAX)
		return false;
	h->size += name_size + size;
	h->fields = xgrow(h->fields, &h->room, h->count, sizeof *h->fields);
	h->fields[h->count++] = (struct header){ xstrndup(name, name_size), xstrndup(value, size) };
	return true;
}

static bool is_named(const struct head *h, size_t i, const char *name)
{
	return strcasecmp(h->fields[i].name, name) == 0;
}

const char *head_get(const struct head *h, const char *name)
{
	for (size_t i = 0; i < h->count; i++)
		if (is_named(h, i, name))
			return h->fields[i].value;
	return NULL;
}

size_t head_count(const struct head *h, const char *name)
{
	size_t count = 0;

	for (size_t i = 0; i < h->count; i++)
		count += is_named(h, i, name);
	return count;
}

void head_replace(char **text, const char *with)
{
	char *copy = with ? xstrdup(with) : NULL;

	if (*text)
		explicit_bzero(*text, strlen(*text));
	free(*text);
	*text = copy;
}

void head_set(struct head *h, const char *name, const char *value)
{
	size_t kept = 0;

	for (size_t i = 0; i < h->count; i++) {
		if (is_named(h, i, name)) {
			head_replace(&h->fields[i].value, value);
			value = NULL;
		}
		if (h->fields[i].value)
			h->fields[kept++] = h->fields[i];
		else
			free(h->fields[i].name);
	}
	h->count = kept;
	if (value) {
		h->fields = xgrow(h->fields, &h->room, h->count, sizeof *h->fields);
		h->fields[h->count++] = (struct header){ xstrdup(name), xstrdup(value) };
	}
}

bool head_lists(const struct head *h, const char *name, const char *token)
{
	for (size_t i = 0; i < h->count; i++) {
		for (const char *at = h->fields[i].value; is_named(h, i, name) && *at;) {
			at += strspn(at, ", \t");
			size_t size = strcspn(at, ",; \t");

			if (size == strlen(token) && strncasecmp(at, token, size) == 0)
				return true;
			at += strcspn(at, ",");
		}
	}
	return false;
}

bool head_begins(const struct head *h, const char *name, const char *prefix)
{
	const char *value = head_get(h, name);

	return value && strncasecmp(value, prefix, strlen(prefix)) == 0;
}

struct head head_take(struct head *h)
{
	struct head taken = *h;

	*h = (struct head){ 0 };
	return taken;
}

void head_free(struct head *h)
{
	for (size_t i = 0; i < h->count; i++) {
		free(h->fields[i].name);
		head_replace(&h->fields[i].value, NULL);
	}
	head_replace(&h->target, NULL);
	head_replace(&h->reason, NULL);
	free(h->fields);
	free(h->method);
	*h = (struct head){ 0 };
}

const char *head_split_url(const char *url, struct endpoint *out)
{
	if (strncasecmp(url, "http://", 7) != 0 && strncasecmp(url, "https://", 8) != 0)
		return NULL;
	const char *host = strchr(url, '/') + 2;
	size_t size = strcspn(host, "/?#");
	return address_endpoint(host, size, out) ? host + size : NULL;
}

struct request_line head_describe(const char *method, const char *target)
{
	const char *query = strchr(target, '?');
	struct request_line line = { .method = method };

	line.path = url_path_normalise(target, &line.ambiguous);
	text_copy(line.query, sizeof line.query, query ? query + 1 : "");
	return line;
}

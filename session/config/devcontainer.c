#include "session/config/devcontainer.h"

#include <ctype.h>
#include <string.h>
#include <sys/stat.h>

#include "backends/image/image.h"
#include "base/jsonc.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"

#define INSIDE "${containerEnv:"

struct reading {
	struct settings *settings;
	const char *workspace, *file;
	const char *member, *key; /* The one that is being read, and the setting that it becomes. */
	struct strv *ignored;
};

const char *devcontainer_find(const char *workspace)
{
	static const char *const names[] = { ".devcontainer/devcontainer.json",
					     ".devcontainer.json" };
	struct stat st;

	for (size_t i = 0; i < COUNT(names); i++) {
		AUTO_FREE char *path = xasprintf("%s/%s", workspace, names[i]);

		if (lstat(path, &st) == 0)
			return names[i];
	}
	return NULL;
}

/* Replaces each ${prefix...} with what env has for the name, or else with its default. */
static char *fill_in(const char *text, const char *prefix, const struct strv *env)
{
	struct buf out = { 0 };

	for (const char *at, *end; (at = strstr(text, prefix)) && (end = strchr(at, '}'));) {
		const char *name = at + strlen(prefix);
		AUTO_FREE char *word = xstrndup(name, (size_t)(end - name));
		char *fallback = word;
		const char *value = strv_getenv(env, strsep(&fallback, ":"));

		buf_printf(&out, "%.*s%s", (int)(at - text), text,
			   value      ? value
			   : fallback ? fallback
				      : "");
		text = end + 1;
	}
	buf_puts(&out, text);
	return buf_take(&out);
}

char *devcontainer_expand(const char *value, const struct strv *env)
{
	return fill_in(value, INSIDE, env);
}

/* The host's variables may be secrets, so each counts as unset. */
static char *expand(const struct reading *r, const char *text)
{
	static const char *const prefixes[] = { "${localWorkspace", "${containerWorkspace" };
	AUTO_STRV struct strv folders = { 0 };
	char *done = fill_in(text, "${localEnv:", &folders);

	if (strcmp(done, text) != 0)
		strv_addf(r->ignored, "${localEnv} in %s", r->member);
	strv_setenv(&folders, "Folder", r->workspace);
	strv_setenv(&folders, "FolderBasename", paths_last(r->workspace));
	for (size_t i = 0; i < COUNT(prefixes); i++) {
		AUTO_FREE char *before = done;

		done = fill_in(before, prefixes[i], &folders);
	}
	return done;
}

static int add(const struct reading *r, const char *value, struct err *e)
{
	AUTO_FREE char *origin = xasprintf("%s: %s", r->file, r->member);

	return settings_add(r->settings, r->key, value, FROM_PROJECT, origin, e);
}

static int misshapen(const struct reading *r, const char *wanted, struct err *e)
{
	return err_set(e, 0, "%s: %s must be %s", r->file, r->member, wanted);
}

static int read_image(const struct reading *r, json_t *value, struct err *e)
{
	AUTO_FREE char *given = json_is_string(value) ? expand(r, json_string_value(value)) : NULL;
	const char *name = given ? text_trim(given) : "";

	if (!isalnum((unsigned char)*name) || !image_is_reference(name))
		return misshapen(r, "a registry reference, or the name of an imported image", e);
	return add(r, name, e);
}

static int read_variables(const struct reading *r, json_t *values, struct err *e)
{
	const char *name;
	json_t *value;

	if (!json_is_object(values))
		return misshapen(r, "an object", e);
	json_object_foreach (values, name, value) {
		if (json_is_null(value))
			continue;
		AUTO_FREE char *text = json_is_string(value) ? expand(r, json_string_value(value))
							     : json_dumps(value, JSON_ENCODE_ANY);
		AUTO_FREE char *pair = xasprintf("%s=%s", name, text);

		if (add(r, pair, e) < 0)
			return -1;
	}
	return 0;
}

/* As text, "3000", "8080:3000" or "localhost:3000". Any other host is another container. */
static int read_port(const struct reading *r, json_t *value, struct err *e)
{
	AUTO_FREE char *given = json_is_string(value) ? xstrdup(json_string_value(value))
						      : json_dumps(value, JSON_ENCODE_ANY);
	const char *text = text_trim(given);

	if (text_starts(text, "localhost:") || text_starts(text, "127.0.0.1:"))
		text = strchr(text, ':') + 1;
	if (!json_is_string(value) || !text[strspn(text, "0123456789:")])
		return add(r, text, e);
	strv_addf(r->ignored, "the port %.60s", text);
	return 0;
}

static int read_ports(const struct reading *r, json_t *values, struct err *e)
{
	for (size_t i = 0; i < json_array_size(values); i++)
		if (read_port(r, json_array_get(values, i), e) < 0)
			return -1;
	return json_is_array(values) ? 0 : read_port(r, values, e);
}

/* A line for the shell, or an array of words. */
static int read_command(const struct reading *r, json_t *value, struct err *e)
{
	AUTO_BUF struct buf line = { 0 };
	size_t count = json_is_array(value) ? json_array_size(value) : 1;

	for (size_t i = 0; i < count; i++) {
		const json_t *word = json_is_array(value) ? json_array_get(value, i) : value;

		if (!json_is_string(word))
			return misshapen(r, "a string, an array of strings, or an object of those",
					 e);
		AUTO_FREE char *text = expand(r, json_string_value(word));

		buf_puts(&line, i ? " " : "");
		(json_is_array(value) ? text_quote : buf_puts)(&line, text);
	}
	return line.len ? add(r, line.data, e) : 0;
}

static int read_commands(const struct reading *r, json_t *values, struct err *e)
{
	const char *name;
	json_t *value;

	json_object_foreach (values, name, value)
		if (read_command(r, value, e) < 0)
			return -1;
	return json_is_object(values) ? 0 : read_command(r, values, e);
}

/* In the order in which they take effect. Those without a key mean nothing to a sandbox. */
static const struct {
	const char *name, *key;
	int (*read)(const struct reading *r, json_t *value, struct err *e);
} members[] = {
	{ "image", "sandbox.image", read_image },
	{ "containerEnv", "container.env", read_variables },
	{ "remoteEnv", "container.env", read_variables },
	{ "forwardPorts", "ports.publish", read_ports },
	{ "appPort", "ports.publish", read_ports },
	{ "onCreateCommand", "container.create", read_commands },
	{ "updateContentCommand", "container.create", read_commands },
	{ "postCreateCommand", "container.create", read_commands },
	{ "postStartCommand", "container.start", read_commands },
	{ "postAttachCommand", "container.start", read_commands },
	{ .name = "name" },
	{ .name = "$schema" },
	{ .name = "customizations" },
};

int devcontainer_add(struct settings *s, const char *workspace, const char *name,
		     const struct buf *bytes, struct strv *ignored, struct err *e)
{
	AUTO_JSON json_t *all = jsonc_parse(name, bytes, e);
	const char *member;
	json_t *value;

	if (!json_is_object(all))
		return all ? err_set(e, 0, "%s must hold an object", name) : -1;
	for (size_t i = 0; i < COUNT(members); i++) {
		struct reading r = { s, workspace, name, members[i].name, members[i].key, ignored };

		value = json_object_get(all, r.member);
		if (r.key && value && !json_is_null(value) && members[i].read(&r, value, e) < 0)
			return -1;
		json_object_del(all, r.member);
	}
	json_object_foreach (all, member, value)
		strv_addf(ignored, "%.60s", member);
	return 0;
}

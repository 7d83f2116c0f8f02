#include "session/supervisor/modules/agent/copier.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "base/toml_text.h"
#include "session/records/private_home.h"
#include "session/supervisor/modules/agent/mcp.h"

/* Whether `key`, whose values are "FILE MEMBER", names the top of this path. */
static bool is_named(const struct copier *c, const char *key, const struct strv *path)
{
	AUTO_FREE char *value = xasprintf("%s %s", c->file, path->items[0]);

	return settings_has(c->v->session->settings, key, value);
}

static bool is_left_out(const struct copier *c, const struct strv *path)
{
	if (!is_named(c, "home.omit", path))
		return is_named(c, "mcp.from", path);
	dotfiles_miss(c->v, "%s of ~/%s is left out: it needs credentials that stay outside",
		      path->items[0], c->file);
	return true;
}

static char *take_string(struct copier *c, const struct strv *path, const json_t *providers,
			 const char *text)
{
	const char *key = path->items[path->count - 1];
	char *masked = copier_mask_string(c, path, providers, text);

	if (!masked &&
	    (settings_has(c->v->session->settings, "home.follow", key) ||
	     (text_starts(text, "{file:") && text_ends(text, "}") && !strcmp(key, "prompt"))))
		copier_follow(c, text, false);
	else if (!strcmp(key, "command") || !strcmp(key, "notify") || !strcmp(key, "args"))
		copier_follow(c, text, true);
	return masked;
}

/* NOLINTNEXTLINE(misc-no-recursion): jansson limits how deep a value can be. */
static void walk_json(struct copier *c, struct strv *path, const json_t *providers, json_t *value)
{
	AUTO_FREE char *masked = json_is_string(value) && path->count
					 ? take_string(c, path, providers, json_string_value(value))
					 : NULL;
	const char *name;
	json_t *item;
	void *next;
	size_t i;

	if (masked)
		json_string_set_nocheck(value, masked);
	json_array_foreach (value, i, item)
		walk_json(c, path, providers, item);
	json_object_foreach_safe (value, next, name, item) {
		strv_add(path, name);
		if (path->count == 1 && is_left_out(c, path))
			json_object_del(value, name);
		else
			walk_json(c, path, providers, item);
		strv_remove(path, path->count - 1);
	}
}

/* Copies the member "a/b" with the objects that lead to it. */
static void pick(const struct copier *c, json_t *from, const char *member, json_t *to)
{
	AUTO_STRV struct strv steps = { 0 };

	strv_split(&steps, member, "/");
	for (size_t i = 0; i < steps.count; i++) {
		const char *name =
			strcmp(steps.items[i], "${PWD}") ? steps.items[i] : c->v->plan->workspace;

		from = json_object_get(from, name);
		if (!from)
			return;
		if (i + 1 == steps.count)
			json_object_set(to, name, from);
		else if (!json_object_get(to, name))
			json_object_set_new(to, name, json_object());
		to = json_object_get(to, name);
	}
}

static char *copy_json(struct copier *c, json_t *config, const struct strv *members)
{
	AUTO_JSON json_t *copy = members->count ? json_object() : json_incref(config);
	const json_t *providers = json_object_get(config, "providers");
	AUTO_STRV struct strv path = { 0 };

	for (size_t i = 0; i < members->count; i++)
		pick(c, config, members->items[i], copy);
	walk_json(c, &path, providers ? providers : json_object_get(config, "provider"), copy);

	AUTO_FREE char *text = json_dumps(copy, JSON_INDENT(2));

	return text ? xasprintf("%s\n", text) : NULL;
}

struct toml_copy {
	struct copier *copier;
	json_t *providers;
	struct buf out;
};

static char *on_string(void *arg, const struct strv *path, UNUSED bool in_array, const char *text)
{
	struct toml_copy *t = arg;

	if (is_named(t->copier, "mcp.from", path) || is_named(t->copier, "home.omit", path))
		return xstrdup("");
	return take_string(t->copier, path, t->providers, text);
}

/* Comments are left behind, since people keep old keys in them. */
static void on_statement(void *arg, const struct toml_statement *s)
{
	struct toml_copy *t = arg;

	if (s->inner || is_left_out(t->copier, s->path))
		return;
	buf_puts(&t->out, s->header ? s->value : "");
	toml_put_key(&t->out, s->path, s->depth);
	if (s->header)
		buf_puts(&t->out, s->value[1] ? "]]\n" : "]\n");
	else
		buf_printf(&t->out, " = %s\n", s->value);
}

static char *copy_toml(struct copier *c, const char *text, struct err *e)
{
	AUTO_JSON json_t *providers = mcp_toml_outline(text, "model_providers", e);
	struct toml_copy t = { .copier = c, .providers = providers };

	if (!providers)
		return NULL;
	toml_visit(text, &(struct toml_visitor){ on_string, on_statement }, &t, e);
	buf_puts(&t.out, "");
	return buf_take(&t.out);
}

static bool is_json(const char *file)
{
	return text_ends(file, ".json") || text_ends(file, ".jsonc");
}

static bool is_settings(const char *file)
{
	return is_json(file) || text_ends(file, ".toml") || text_ends(file, ".yml") ||
	       text_ends(file, ".yaml") || text_ends(file, ".env");
}

static void copy_settings(struct copier *c, const struct strv *members)
{
	AUTO_FREE char *path = xasprintf("%s/%s", c->v->home, c->file);
	AUTO_FREE char *real = copier_resolve(c, path);
	struct err e = { .text = "it is no JSON object" };
	AUTO_JSON json_t *config = real ? mcp_read_config(real, !is_json(c->file), &e) : NULL;
	const char *text = json_string_value(config);
	AUTO_FREE char *copy = NULL;

	if (!real || (json_is_object(config) && !json_object_size(config)))
		return;
	if (is_json(c->file))
		copy = config ? copy_json(c, config, members) : NULL;
	else if (text)
		copy = text_ends(c->file, ".toml") ? copy_toml(c, text, &e)
						   : copier_mask_text(c, text);
	if (copy)
		json_object_set_new(c->v->session->setup->carried, c->file,
				    json_string_nocheck(copy));
	else
		dotfiles_miss(c->v, "your settings in ~/%s do not apply inside: %s", c->file,
			      e.text);
}

/* A file that is named with members may be named again with more. */
static void copy_named(struct copier *c, const struct setting *first)
{
	AUTO_FREE char *file = xstrndup(first->value, strcspn(first->value, " \t"));
	AUTO_STRV struct strv members = { 0 };
	size_t size = strlen(file);

	c->file = file;
	if (!is_settings(file)) {
		copier_tree(c, first->value);
	} else if (!strv_has(&c->done, file)) {
		strv_add(&c->done, file);
		for (const struct setting *it = first; it;
		     it = settings_next(c->v->session->settings, "home.copy", it))
			if (text_starts(it->value, file) && strspn(it->value + size, " \t"))
				strv_split(&members, it->value + size, " \t");
		copy_settings(c, &members);
	}
	c->file = NULL;
}

int copier_plan(struct mount_plan *v, struct err *e)
{
	const struct setting *it = settings_next(v->session->settings, "home.copy", NULL);

	if (!it || !home_source(v->plan) || (v->plan->weaken & WEAKEN_HOME))
		return 0;

	AUTO_FD int home = open(home_source(v->plan), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct copier c = { .v = v, .home = home };

	if (home < 0)
		return err_set(e, errno, "open %s", home_source(v->plan));
	v->session->setup->carried = json_object();
	mcp_wipe_json(true);
	for (; it; it = settings_next(v->session->settings, "home.copy", it))
		copy_named(&c, it);
	mcp_wipe_json(false);
	strv_free(&c.done);
	return 0;
}

/* Each alias is "TOKEN=VARIABLE": the broker has by now put a placeholder in that variable. */
static void resolve_aliases(struct session *s)
{
	for (char **item = s->setup->aliases.items; item && *item; item++) {
		AUTO_FREE char *token = xstrndup(*item, strcspn(*item, "="));
		const char *value = strv_getenv(&s->plan.env, *item + strlen(token) + 1);
		AUTO_FREE char *copy = xstrdup(value ? value : "");

		strv_setenv(&s->plan.env, token, copy);
	}
}

int copier_write(struct session *s, struct err *e)
{
	const char *source = s->setup->carried ? home_source(&s->plan) : NULL, *file;
	AUTO_FD int home = source ? open(source, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
	json_t *value;

	if (!source)
		return 0;
	resolve_aliases(s);
	/* The agent that goes on has read them, and may have changed them. */
	if (s->remembered)
		return 0;
	json_object_foreach (s->setup->carried, file, value) {
		AUTO_FREE char *text = xstrdup(json_string_value(value));
		AUTO_FD int dir = private_home_open_parent(home, file, e);

		mcp_fill_in(s, &text, seed_put_escaped);
		if (dir < 0 || private_home_set_aside(dir, paths_last(file), S_IFREG, e) < 0 ||
		    file_replace(dir, paths_last(file), text, strlen(text), false, e) < 0)
			return err_wrap(e, "copy ~/%s", file);
	}
	return 0;
}

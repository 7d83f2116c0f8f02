/* The values, and the checks that each passes on its way in. */
#include "session/config/settings.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/gitconfig.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "base/units.h"

struct item {
	struct setting setting; /* First, so that settings_next can step from it. */
	struct item *next;
	size_t key_size, spec_size; /* They spare most comparisons of a search. */
};

struct settings {
	const struct setting_spec **specs;
	size_t spec_count, spec_room;
	struct item *first; /* Weakest first. */
	struct item *last[FROM_OPTION + 1];
};

struct source {
	struct settings *settings;
	enum setting_source kind;
	const char *base;
};

struct settings *settings_new(const struct setting_spec *const tables[])
{
	struct settings *s = xcalloc(1, sizeof *s);

	for (size_t i = 0; tables[i]; i++) {
		for (const struct setting_spec *spec = tables[i]; spec->key; spec++) {
			s->specs = xgrow(s->specs, &s->spec_room, s->spec_count, sizeof(void *));
			s->specs[s->spec_count++] = spec;
		}
	}
	return s;
}

void settings_free(struct settings *s)
{
	if (!s)
		return;
	for (struct item *item = s->first, *next; item; item = next) {
		next = item->next;
		free(item->setting.key);
		free(item->setting.subsection);
		free(item->setting.value);
		free(item->setting.origin);
		free(item);
	}
	free(s->specs);
	free(s);
}

const struct setting_spec *settings_spec_at(const struct settings *s, size_t index)
{
	return index < s->spec_count ? s->specs[index] : NULL;
}

/* What lies between a key's first and last dot, or NULL. */
static char *subsection_of(const char *key)
{
	const char *first = strchr(key, '.'), *last = strrchr(key, '.');

	return first && last > first + 1 ? xstrndup(first + 1, (size_t)(last - first - 1)) : NULL;
}

/* A spec's key, with `subsection` in place of its star if it has both. */
static char *spell_key(const struct setting_spec *spec, const char *subsection)
{
	const char *star = strchr(spec->key, '*');

	if (!star || !subsection)
		return xstrdup(spec->key);
	return xasprintf("%.*s%s%s", (int)(star - spec->key), spec->key, subsection, star + 1);
}

static bool key_matches(const char *pattern, const char *key)
{
	const char *star = strchr(pattern, '*');

	if (!star)
		return strcasecmp(pattern, key) == 0;

	size_t head = (size_t)(star - pattern), tail = strlen(star + 1), size = strlen(key);

	return size > head + tail && strncasecmp(pattern, key, head) == 0 &&
	       strcasecmp(star + 1, key + size - tail) == 0;
}

static const struct setting_spec *find_spec(const struct settings *s, const char *key)
{
	int initial = tolower((unsigned char)*key);

	for (size_t i = 0; i < s->spec_count; i++)
		if (*s->specs[i]->key == initial && key_matches(s->specs[i]->key, key))
			return s->specs[i];
	return NULL;
}

/* The nearest key in spelling, or else one of that name in another section. */
static int unknown_key(const struct settings *s, const char *key, struct err *e)
{
	AUTO_FREE char *subsection = subsection_of(key);
	AUTO_STRV struct strv keys = { 0 };
	struct text_guess guess = { .typed = key };
	const char *name = strchr(key, '.') ? strrchr(key, '.') + 1 : key, *elsewhere = NULL;

	for (size_t i = 0; i < s->spec_count; i++) {
		AUTO_FREE char *known = spell_key(s->specs[i], subsection);

		strv_add(&keys, known);
		text_guess_offer(&guess, keys.items[i]);
		if (!elsewhere && strcasecmp(strrchr(known, '.') + 1, name) == 0)
			elsewhere = keys.items[i];
	}
	err_set(e, 0, "unknown key %.200s", key);
	if (guess.best || elsewhere)
		return err_hint(e, "did you mean %s?", guess.best ? guess.best : elsewhere);
	return err_hint(e, "`bellglass config --keys` lists them");
}

static char *clean_choice(const char *list, const char *value, struct err *e)
{
	AUTO_STRV struct strv choices = { 0 };
	struct text_guess guess = { .typed = value };

	strv_split(&choices, list, "|");
	for (size_t i = 0; i < choices.count; i++) {
		if (strcasecmp(choices.items[i], value) == 0)
			return xstrdup(choices.items[i]);
		text_guess_offer(&guess, choices.items[i]);
	}

	AUTO_FREE char *all = strv_join(&choices, ", ");

	err_set(e, 0, "'%.200s' is not one of %s", value, all);
	if (guess.best)
		err_hint(e, "did you mean %s?", guess.best);
	return NULL;
}

static char *clean_path(const char *value, const char *base, struct err *e)
{
	if (value[0] == '/')
		return xstrdup(value);
	if (strcmp(value, "~") == 0 || text_starts(value, "~/")) {
		AUTO_FREE char *home = paths_home(e);

		return home ? xasprintf("%s%s", home, value + 1) : NULL;
	}

	AUTO_FREE char *here = base ? xstrdup(base) : getcwd(NULL, 0);

	if (!here) {
		err_set(e, 0, "the current directory is gone; give an absolute path");
		return NULL;
	}
	return xasprintf("%s/%s", strcmp(here, "/") ? here : "", value);
}

static int to_number(enum setting_type type, const char *value, int64_t *out, struct err *e)
{
	if (type == SETTING_SIZE)
		return units_size(value, out, e);
	if (type == SETTING_TIME)
		return units_time(value, out, e);
	return units_number(value, 0, INT32_MAX, out, e);
}

/* The value as it is kept, or NULL. */
static char *clean_value(const struct setting_spec *spec, const char *value, const char *base,
			 struct err *e)
{
	int64_t number;
	bool truth = true;

	if (spec->type == SETTING_BOOL) {
		if (value && units_bool(value, &truth, e) < 0)
			return NULL;
		return xstrdup(truth ? "true" : "false");
	}
	if (!value || !*value) {
		err_set(e, 0, "needs a value (%s)", spec->value ? spec->value : "text");
		return NULL;
	}
	if (spec->type == SETTING_PATH)
		return clean_path(value, base, e);
	if (spec->type != SETTING_TEXT)
		return to_number(spec->type, value, &number, e) < 0 ? NULL : xstrdup(value);
	if (spec->value && strchr(spec->value, '|'))
		return clean_choice(spec->value, value, e);
	return xstrdup(value);
}

static void insert(struct settings *s, struct item *item)
{
	struct item **link = &s->first;

	for (size_t source = 0; source <= item->setting.source; source++)
		if (s->last[source])
			link = &s->last[source]->next;
	item->next = *link;
	*link = s->last[item->setting.source] = item;
}

static int add_entry(void *arg, const struct gitconfig_entry *entry, struct err *e)
{
	const struct source *from = arg;
	const struct setting_spec *spec = find_spec(from->settings, entry->key);

	if (!spec)
		return unknown_key(from->settings, entry->key, e);
	if (spec->option_only && from->kind != FROM_OPTION)
		return err_set(e, 0, "%s can be given only as an option", spec->key);

	AUTO_FREE char *value = clean_value(spec, entry->value, from->base, e);

	if (!value || (spec->check && spec->check(value, e) < 0))
		return from->kind == FROM_OPTION ? -1 : err_wrap(e, "%.200s", entry->key);

	struct item *item = xcalloc(1, sizeof *item);
	char *subsection = strchr(spec->key, '*') ? subsection_of(entry->key) : NULL;

	item->setting = (struct setting){
		.key = spell_key(spec, subsection),
		.subsection = subsection,
		.value = mem_take(&value),
		.origin = xstrdup(entry->origin),
		.source = from->kind,
		.spec = spec,
	};
	item->key_size = strlen(item->setting.key);
	item->spec_size = strlen(spec->key);
	insert(from->settings, item);
	return 0;
}

int settings_add(struct settings *s, const char *key, const char *value, enum setting_source source,
		 const char *origin, struct err *e)
{
	struct gitconfig_entry entry = { .key = key, .value = value, .origin = origin };

	if (add_entry(&(struct source){ s, source, NULL }, &entry, e) < 0)
		return err_wrap(e, "%s", origin);
	return 0;
}

int settings_add_file(struct settings *s, const char *name, const struct buf *bytes,
		      enum setting_source source, const char *base, struct err *e)
{
	struct source from = { s, source, base };

	return gitconfig_parse(name, bytes->data, bytes->len, add_entry, &from, e);
}

const struct setting *settings_next(const struct settings *s, const char *key,
				    const struct setting *previous)
{
	const struct item *item = previous ? ((const struct item *)previous)->next : s->first;
	size_t size = key ? strlen(key) : 0;

	for (; item; item = item->next)
		if (!key || (size == item->key_size && !strcmp(item->setting.key, key)) ||
		    (size == item->spec_size && !strcmp(item->setting.spec->key, key)))
			return &item->setting;
	return NULL;
}

bool settings_has(const struct settings *s, const char *key, const char *value)
{
	for (const struct setting *it = NULL; (it = settings_next(s, key, it));)
		if (strcmp(it->value, value) == 0)
			return true;
	return false;
}

void settings_values(const struct settings *s, const char *key, struct strv *out)
{
	for (const struct setting *it = NULL; (it = settings_next(s, key, it));)
		strv_add(out, it->value);
}

const char *settings_text(const struct settings *s, const char *key)
{
	const struct setting_spec *spec = find_spec(s, key);
	const char *value = spec ? spec->fallback : NULL;

	for (const struct setting *it = NULL; (it = settings_next(s, key, it));)
		value = it->value;
	return value;
}

bool settings_bool(const struct settings *s, const char *key)
{
	const char *value = settings_text(s, key);
	struct err ignored;
	bool truth;

	return value && units_bool(value, &truth, &ignored) == 0 && truth;
}

int64_t settings_number(const struct settings *s, const char *key)
{
	const struct setting_spec *spec = find_spec(s, key);
	const char *value = settings_text(s, key);
	struct err ignored;
	int64_t number;

	return spec && value && to_number(spec->type, value, &number, &ignored) == 0 ? number : 0;
}

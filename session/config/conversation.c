#include "session/config/conversation.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "backends/sandbox/sandbox.h"
#include "base/clock.h"
#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/paths.h"

#define MEMBER "conversations"
#define ANSWERED "answered"
#define PROMPT "conversation.prompt"
#define ID_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-."

enum { IDS_KEPT = 8, ID_LEAST = 8, ID_MOST = 200, DEPTH_MAX = 5, NAMES_MAX = 100000 };

static const char *const keys[] = {
	[CONVERSATION_RESUME] = "conversation.resume", [CONVERSATION_FORK] = "conversation.fork"
};

/* The agent chooses it, and it becomes a word of a command. */
static bool is_id(const char *id)
{
	size_t size = strspn(id, ID_CHARACTERS);

	return !id[size] && size >= ID_LEAST && size <= ID_MOST && !strchr("-.", *id);
}

bool conversation_note(json_t *record, const char *id)
{
	json_t *ids = json_object_get(record, MEMBER);
	AUTO_JSON json_t *noted = is_id(id) ? json_string(id) : NULL;

	if (!noted || json_equal(json_array_get(ids, 0), noted))
		return false;
	if (!json_is_array(ids))
		json_object_set_new(record, MEMBER, ids = json_array());
	for (size_t i = json_array_size(ids); i-- > 0;)
		if (json_equal(json_array_get(ids, i), noted))
			json_array_remove(ids, i);
	json_array_insert(ids, 0, noted);
	json_array_remove(ids, IDS_KEPT);
	return true;
}

static bool told_by_time(const struct settings *settings)
{
	return settings_text(settings, "conversation.files") &&
	       !settings_next(settings, "conversation.header", NULL);
}

bool conversation_note_answer(const struct settings *settings, json_t *record)
{
	if (told_by_time(settings))
		js_set_text(record, ANSWERED, clock_stamp(clock_wall_ms()).text);
	return told_by_time(settings);
}

/* For the transcript that fits and was last written nearest a time. Its text is not read. */
struct search {
	const char *pattern, *id;
	int64_t from, to, near;
	int64_t distance; /* Of what has been found. */
	size_t seen;
	char *found; /* Below the home. */
};

/* Some agents write theirs once more as they exit. */
static int64_t distance_of(const struct search *s, int64_t written)
{
	return MIN(llabs(s->near - written), s->to - MAX(written, 0));
}

static void search_in(struct search *s, int home, const char *below, int depth)
{
	AUTO_FD int dir = dir_open_beneath(home, below);
	AUTO_STRV struct strv names = { 0 };
	struct stat st;

	if (dir < 0 || dir_list(dir, &names) < 0)
		return;
	for (size_t i = 0; i < names.count && s->seen++ < NAMES_MAX; i++) {
		const char *name = names.items[i];
		AUTO_FREE char *path = xasprintf("%s/%s", below, name);

		if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
			continue;
		int64_t written = st.st_mtim.tv_sec * 1000 + st.st_mtim.tv_nsec / 1000000;

		if (S_ISDIR(st.st_mode) && depth < DEPTH_MAX)
			search_in(s, home, path, depth + 1);
		if (!S_ISREG(st.st_mode) || !is_id(name) || fnmatch(s->pattern, name, 0) != 0 ||
		    !strstr(name, s->id) || written < s->from || written > s->to ||
		    (s->found && distance_of(s, written) > s->distance))
			continue;
		s->distance = distance_of(s, written);
		free(s->found);
		s->found = mem_take(&path);
	}
}

static char *find_transcript(const struct settings *settings, const json_t *record, struct search s)
{
	AUTO_FREE char *project = js_bytes(json_object_get(record, "project"));
	AUTO_FREE char *below = xasprintf("homes/%s", project ? project : "");
	struct err ignored;
	const struct backend_ops *row = backend_find(js_str(record, "row", ""), &ignored);
	bool bare = row && !backend_contains(row);
	AUTO_FREE char *path = bare ? paths_home(&ignored) : paths_of(PATHS_STATE, below, &ignored);
	AUTO_FD int home = path ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
	AUTO_FREE char *folder = xstrdup(settings_text(settings, "conversation.files"));
	char *slash = strrchr(folder, '/');

	if (home < 0 || !slash)
		return NULL;
	*slash = '\0';
	s.pattern = slash + 1;
	search_in(&s, home, folder, 0);
	return s.found;
}

struct found {
	char *id, *file;
};

static void found_free(struct found *f)
{
	free(f->id);
	free(f->file);
}
#define AUTO_FOUND __attribute__((cleanup(found_free)))

/*
 * A project's sessions share their transcripts. Where no id tells them apart, time does: an agent
 * writes its own as the model's answer ends. A run that had none is still where it was resumed.
 */
static struct found find(const struct settings *settings, const json_t *record)
{
	bool has_files = settings_text(settings, "conversation.files");
	int64_t ended = clock_parse(js_str(record, "ended", NULL));
	int64_t answered = clock_parse(js_str(record, ANSWERED, NULL));
	struct search during = { .id = "",
				 .from = clock_parse(js_str(record, "started", NULL)),
				 .to = ended < 0 ? INT64_MAX : ended,
				 .near = answered < 0 ? clock_wall_ms() : answered };
	const json_t *noted;
	char *file = NULL;
	size_t i;

	if (told_by_time(settings) && (answered < 0 || answered >= during.from) &&
	    (file = find_transcript(settings, record, during)))
		return (struct found){ xstrdup(paths_last(file)), file };
	json_array_foreach (json_object_get(record, MEMBER), i, noted) {
		struct search named = { .id = json_string_value(noted),
					.to = INT64_MAX,
					.near = clock_wall_ms() };

		if (named.id && is_id(named.id) &&
		    (!has_files || (file = find_transcript(settings, record, named))))
			return (struct found){ xstrdup(named.id), file };
	}
	return (struct found){ 0 };
}

void conversation_inherit(const struct settings *settings, json_t *record, const json_t *last)
{
	AUTO_FOUND struct found found = find(settings, last);

	json_object_set(record, ANSWERED, json_object_get(last, ANSWERED));
	if (found.id)
		conversation_note(record, found.id);
}

/* The agent may stand behind a launcher, such as env. Returns the index of its first argument. */
static size_t first_argument(const struct settings *settings, const struct strv *command)
{
	const char *profile = settings_text(settings, "agent.profile");

	for (size_t i = 0; profile && i < command->count; i++)
		if (strcmp(paths_last(command->items[i]), profile) == 0)
			return i + 1;
	return command->count == 1;
}

bool conversation_known(const struct settings *settings, enum conversation_use use,
			const struct strv *command)
{
	return settings_text(settings, keys[use]) && first_argument(settings, command);
}

static bool lists(const struct settings *settings, const char *key, const char *option)
{
	AUTO_FREE char *name = xstrndup(option, strcspn(option, "="));
	AUTO_STRV struct strv names = { 0 };

	for (const struct setting *it = NULL; (it = settings_next(settings, key, it));)
		strv_split(&names, it->value, " \t");
	return strv_has(&names, name);
}

/* How many of the words after an option are its values. */
static size_t count_values(const struct settings *settings, char *const *option)
{
	size_t most = lists(settings, "conversation.lists", *option) ? SIZE_MAX : 1, count = 0;

	if (strchr(*option, '=') || lists(settings, "conversation.flags", *option))
		return 0;
	while (count < most && option[count + 1] && option[count + 1][0] != '-')
		count++;
	return count;
}

static void keep_options(const struct settings *settings, char *const *words, struct strv *out)
{
	bool keeps_operands = settings_bool(settings, "conversation.operands"), past = false;

	for (size_t count; *words; words += count) {
		past |= strcmp(*words, "--") == 0;
		bool option = !past && **words == '-';
		bool kept = option ? !lists(settings, "conversation.drop", *words) : keeps_operands;

		count = 1 + (option ? count_values(settings, words) : 0);
		for (size_t i = 0; kept && i < count; i++)
			strv_add(out, words[i]);
	}
}

/* Adds nothing, and returns false, if the words need what was not found. */
static bool add_words(const char *text, const struct found *found, struct strv *out)
{
	AUTO_FREE char *home = paths_home(&(struct err){ 0 });
	AUTO_STRV struct strv words = { 0 };

	strv_split(&words, text, " \t");
	if ((strv_has(&words, "${ID}") && !found->id) ||
	    (strv_has(&words, "${FILE}") && !(found->file && home)))
		return false;
	for (size_t i = 0; i < words.count; i++) {
		if (strcmp(words.items[i], "${FILE}") == 0)
			strv_addf(out, "%s/%s", home, found->file);
		else
			strv_add(out, strcmp(words.items[i], "${ID}") ? words.items[i] : found->id);
	}
	return true;
}

bool conversation_command(const struct settings *settings, const json_t *record,
			  enum conversation_use use, struct strv *command)
{
	if (!conversation_known(settings, use, command))
		return false;
	size_t first = first_argument(settings, command);
	AUTO_FOUND struct found found = find(settings, record);
	AUTO_STRV struct strv words = { 0 };

	for (size_t i = 0; i < first; i++)
		strv_add(&words, command->items[i]);
	bool goes_on = add_words(settings_text(settings, keys[use]), &found, &words);

	if (!goes_on && use == CONVERSATION_FORK)
		return false;
	keep_options(settings, command->items + first, &words);
	strv_free(command);
	strv_add_all(command, words.items);
	return goes_on;
}

/* What follows such a subcommand is a conversation's id. */
static bool goes_on_by_subcommand(const struct settings *settings, const char *word)
{
	return word && *word != '-' &&
	       (lists(settings, keys[CONVERSATION_RESUME], word) ||
		lists(settings, keys[CONVERSATION_FORK], word));
}

size_t conversation_prompt(const struct settings *settings, const struct strv *command)
{
	bool operands = lists(settings, PROMPT, "operand"), past = false;
	size_t first = first_argument(settings, command), found = 0;

	if (!first || goes_on_by_subcommand(settings, command->items[first]))
		return 0;
	for (size_t i = first; i < command->count; i++) {
		const char *word = command->items[i];

		if (!past && strcmp(word, "--") == 0) {
			past = true;
		} else if (!past && *word == '-') {
			size_t values = count_values(settings, command->items + i);

			found = values && lists(settings, PROMPT, word) ? i + 1 : found;
			i += values;
		} else if (i == first && lists(settings, PROMPT, word)) {
			operands = true;
		} else if (operands) {
			found = i;
		}
	}
	return found;
}

static void leave_conversation(const struct settings *settings, struct strv *command)
{
	size_t first = first_argument(settings, command);

	for (size_t i = first; first && command->items[i];) {
		char *const *word = command->items + i;
		bool option = **word == '-';
		size_t count = option ? 1 + count_values(settings, word) : 1;

		if (i == first && goes_on_by_subcommand(settings, *word)) {
			count += word[1] && *word[1] != '-';
		} else if (!option || !lists(settings, "conversation.drop", *word)) {
			i += count;
			continue;
		}
		while (count--)
			strv_remove(command, i);
	}
}

bool conversation_set_prompt(const struct settings *settings, struct strv *command,
			     const char *text)
{
	const char *ways = settings_text(settings, PROMPT);
	AUTO_FREE char *way = ways ? xstrndup(ways, strcspn(ways, " \t")) : NULL;
	AUTO_FREE char *word = xasprintf("%s%s", *text == '-' ? " " : "", text);
	size_t old = conversation_prompt(settings, command);

	if (!old)
		leave_conversation(settings, command);
	size_t at = old ? old : first_argument(settings, command);
	AUTO_STRV struct strv words = { 0 };

	if (!old && (!way || !at || strcmp(way, "typed") == 0))
		return false;
	for (size_t i = 0; i < at; i++)
		strv_add(&words, command->items[i]);
	if (!old && *way == '-')
		strv_add(&words, way);
	strv_add(&words, word);
	strv_add_all(&words, command->items + at + (old != 0));
	strv_free(command);
	strv_add_all(command, words.items);
	return true;
}

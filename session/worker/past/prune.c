#include "session/worker/past/prune.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/param.h>

#include "base/dict.h"
#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "session/guard/record/outer_log.h"
#include "session/worker/past/changelog.h"

static uint64_t drop(int dir, const char *name, bool dry)
{
	struct stat st;

	if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0 ||
	    (!dry && unlinkat(dir, name, 0) < 0))
		return 0;
	return (uint64_t)st.st_blocks * 512;
}

static char *key_of(const char *path, const struct status *s)
{
	return xasprintf("%" PRIx64 " %" PRIx64 " %" PRIx64 " %s", s->inode, s->size,
			 (uint64_t)s->modified, path);
}

static bool has_large_image(const struct log_entry *entry)
{
	return (entry->image == IMAGE_COPY || entry->image == IMAGE_LINK) &&
	       entry->before.size > LOG_TEXT_MAX && !log_in_git(entry->path);
}

/*
 * With no checkpoint between two entries, a rollback passes straight through the state between
 * them, unless that is someone else's work.
 */
static uint64_t prune_between(int dir, int64_t after, int64_t until, bool dry)
{
	AUTO_CHANGELOG struct changelog log = { .dir = dir, .after = after, .until = until };
	AUTO_DICT struct dict passing = { 0 };
	uint64_t freed = 0;

	if (changelog_load(&log, &(struct err){ 0 }) < 0)
		return 0;
	for (size_t i = 0; i < log.count; i++) {
		struct log_entry entry = changelog_entry(log.entries[i]);

		if (entry.type != LOG_CHANGE ||
		    MAX(entry.before.size, entry.after.status.size) <= LOG_TEXT_MAX)
			continue;
		AUTO_FREE char *before = key_of(entry.path, &entry.before);
		AUTO_FREE char *left = key_of(entry.path, &entry.after.status);
		bool follows = dict_get(&passing, before);

		dict_remove(&passing, before);
		if (follows && has_large_image(&entry))
			freed += drop(dir, log_image_name(entry.segment->number, entry.offset).text,
				      dry);
		if (entry.after.state == LOG_DONE &&
		    (follows || (entry.image != IMAGE_PREFIX && entry.image != IMAGE_LOST)))
			dict_add(&passing, left);
	}
	return freed;
}

static uint64_t prune_all(int dir)
{
	AUTO_FD int fd = dir_open_beneath(dir, "");
	AUTO_STRV struct strv names = { 0 };
	uint64_t freed = 0;

	if (faccessat(dir, LOG_FIRST_PENDING, F_OK, 0) == 0)
		return 0;
	AUTO_FD int outer = dir_open_beneath(dir, OUTER_LOG_DIRECTORY);

	if (outer >= 0)
		freed = prune_all(outer);
	dir_list(fd, &names);
	for (size_t i = 0; i < names.count; i++)
		if (isdigit((unsigned char)*names.items[i]))
			freed += drop(dir, names.items[i], false);
	return freed;
}

/* The latest checkpoint stays, and so does the latest prompt. */
static bool may_expire(const struct history *h, size_t index)
{
	const json_t *record = json_array_get(h->records, index);
	size_t count = json_array_size(h->records);

	for (size_t i = index + 1; i < count; i++)
		if (js_is(record, "kind", "quiet") ||
		    (js_is(record, "kind", "prompt") &&
		     js_is(json_array_get(h->records, i), "kind", "prompt")))
			return true;
	return false;
}

/* Prunes as if the first `gone` of the checkpoints that may expire had. */
static uint64_t prune_without(int dir, const struct history *h, size_t gone, bool dry)
{
	const json_t *previous = NULL;
	uint64_t freed = 0;
	json_t *record;
	size_t i;

	json_array_foreach (h->records, i, record) {
		if (!json_object_get(record, "epoch"))
			continue;
		if (gone && may_expire(h, i)) {
			gone--;
			continue;
		}
		if (previous && js_int(record, "id", 0) > js_int(previous, "id", 0) + 1)
			freed += prune_between(dir, js_int(previous, "epoch", 0),
					       js_int(record, "epoch", 0), dry);
		previous = record;
	}
	return freed;
}

uint64_t prune_log(int dir, const struct history *h)
{
	if (h->unreadable)
		return 0;
	return history_last(h) ? prune_without(dir, h, 0, false) : prune_all(dir);
}

static bool has_grown(int dir, const struct history *h)
{
	const json_t *before = json_array_get(h->records, json_array_size(h->records) - 2);
	AUTO_CHANGELOG struct changelog log = { .dir = dir, .after = js_int(before, "epoch", 0) };

	if (!before || changelog_load(&log, &(struct err){ 0 }) < 0)
		return false;
	for (size_t i = 0; i < log.count; i++) {
		struct log_entry entry = changelog_entry(log.entries[i]);

		if (has_large_image(&entry))
			return true;
	}
	return false;
}

int prune_to_size(int dir, struct history *h, uint64_t max_size, struct err *e)
{
	if (h->unreadable || !has_grown(dir, h))
		return 0;
	for (size_t i = 0; i < json_array_size(h->records);) {
		if (!may_expire(h, i)) {
			i++;
			continue;
		}
		if (prune_without(dir, h, SIZE_MAX, true) <= max_size)
			break;
		if (history_remove(h, js_int(json_array_get(h->records, i), "id", 0), e) < 0)
			return -1;
		prune_log(dir, h);
	}
	return 0;
}

#include "session/worker/past/databases.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/worker/index/coverage.h"
#include "session/worker/index/scope.h"

#define SQLITE_MAGIC "SQLite format 3"

enum { SQLITE_PAGE_MIN = 512 };

/* The last is only an index of the first, which any reader may write. */
static const char *const journals[] = { "-wal", "-journal", "-shm" };

static char *without_journal(const char *path)
{
	for (size_t i = 0; i < COUNT(journals); i++)
		if (text_ends(path, journals[i]))
			return xstrndup(path, strlen(path) - strlen(journals[i]));
	return xstrdup(path);
}

static bool is_sqlite(const struct past *p, const char *path)
{
	char head[sizeof SQLITE_MAGIC];
	struct stat st;

	if (status_read(p->root, path, &st) < 0 || !S_ISREG(st.st_mode))
		return false;
	AUTO_FD int fd = file_open_beneath(p->root, path, O_RDONLY, 0);

	return fd >= 0 && fd_read_full(fd, head, sizeof head) == sizeof head &&
	       memcmp(head, SQLITE_MAGIC, sizeof head) == 0;
}

void databases_widen_scope(struct past *p)
{
	for (size_t i = p->scope.count; i--;)
		if (is_sqlite(p, p->scope.items[i]))
			for (size_t k = 0; k < COUNT(journals); k++)
				strv_addf(&p->scope, "%s%s", p->scope.items[i], journals[k]);
}

bool databases_keep(struct past *p, const struct log_entry *entry)
{
	if (!p->databases.count)
		return false;
	AUTO_FREE char *home = past_node_home(past_node_at(p, entry->path));
	AUTO_FREE char *file = without_journal(home);

	/* A rename of the whole database does it no harm. */
	DICT_FOREACH (cutoff, &p->databases)
		if (entry->time <= cutoff->number &&
		    (paths_within(home, cutoff->key) || strcmp(file, cutoff->key) == 0) &&
		    (entry->type == LOG_CHANGE || strcmp(home, cutoff->key) != 0))
			return true;
	return false;
}

/* The first of a database's changes that goes back, and the last write that stays. */
struct span {
	int64_t first_undone, last_kept;
};

static void measure(struct past_node *node, struct span *s)
{
	const struct rewind *r = &node->rewind;
	const struct status *status = &r->now.status;

	if (r->since && past_node_rewritten(node))
		s->first_undone = MIN(s->first_undone, r->since);
	if (S_ISREG(status->mode) && status->size && status->modified <= log_now())
		s->last_kept = MAX(s->last_kept, status->modified);
	past_node_add_all(node);
	AUTO_PAST_NODES struct past_nodes children = past_node_children(node);

	for (size_t i = 0; i < children.count; i++)
		measure(children.items[i], s);
}

static bool cut_off(const struct past_node *database, const struct span *s, bool last)
{
	struct past *p = database->past;
	AUTO_FREE char *home = past_node_home(database), *path = past_node_path(database);

	if (s->last_kept <= s->first_undone || s->last_kept <= dict_number(&p->databases, home) ||
	    scope_of(&p->scope, path) != SCOPE_INSIDE)
		return false;
	dict_add(&p->databases, home)->number = last ? INT64_MAX : s->last_kept;
	return true;
}

/* Under PAST_EVERYTHING the checkpoint takes back the journals that others wrote. */
static bool review_file(const struct past_node *node, bool last)
{
	if (node->past->aim == PAST_EVERYTHING || !past_node_rewritten(node))
		return false;
	AUTO_FREE char *name = without_journal(node->name);
	struct span span = { .first_undone = INT64_MAX };

	if (!*name)
		return false;
	struct past_node *file = past_node_child(node->parent, name);
	AUTO_FREE char *home = past_node_home(file);

	if (!file->found.size || file->found.size % SQLITE_PAGE_MIN || !is_sqlite(node->past, home))
		return false;
	measure(file, &span);
	for (size_t i = 0; i + 1 < COUNT(journals); i++) {
		AUTO_FREE char *journal = xasprintf("%s%s", name, journals[i]);

		measure(past_node_child(node->parent, journal), &span);
	}
	return cut_off(file, &span, last);
}

static bool is_database_directory(const struct past_node *node)
{
	if (!node->home || !node->children || !S_ISDIR(node->found.mode))
		return false;
	AUTO_FREE char *home = past_node_home(node);
	AUTO_FD int dir = dir_open_beneath(node->past->root, home);

	return dir >= 0 && coverage_is_database(dir);
}

static bool review(struct past_node *node, bool last)
{
	if (is_database_directory(node)) {
		struct span span = { .first_undone = INT64_MAX };

		measure(node, &span);
		return cut_off(node, &span, last);
	}
	AUTO_PAST_NODES struct past_nodes children = past_node_children(node);
	bool again = node->home && review_file(node, last);

	for (size_t i = 0; i < children.count; i++)
		again |= review(children.items[i], last);
	return again;
}

bool databases_review(struct past *p, bool last)
{
	bool again = p->aim != PAST_OF_A_SCAN && review(p->top, last);

	DICT_FOREACH (cutoff, &p->databases)
		past_conflict_at(p, cutoff->key,
				 "you have used this database since the agent did, so it goes "
				 "back only to your last write");
	return again;
}

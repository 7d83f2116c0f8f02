#include "session/worker/store/history.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/flush.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"

#define SESSIONS "refs/sessions"

enum { COMMIT_MAX = 16 << 20 };

static char *refs_path(const struct history *h)
{
	return xasprintf(SESSIONS "/%s", h->key);
}

char *history_ref(const struct history *h, int64_t id)
{
	return xasprintf(SESSIONS "/%s/%" PRId64, h->key, id);
}

int history_lock(const struct history *h, int how)
{
	AUTO_FREE char *path = refs_path(h);
	AUTO_FD int fd = openat(h->store->dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd < 0 || flock(fd, how) < 0 ? -1 : fd_take(&fd);
}

static void name_objects(json_t *record, const git_oid *commit, const git_oid *tree)
{
	js_set_text(record, "commit", oid_show(commit).text);
	js_set_text(record, "tree", oid_show(tree).text);
}

static json_t *read_record(const struct history *h, int64_t id, struct err *e)
{
	AUTO_FREE char *path = history_ref(h, id);
	AUTO_BUF struct buf ref = { 0 }, text = { 0 };
	git_oid commit, tree;

	if (file_read(h->store->dir, path, 128, &ref, e) < 0 || !oid_parse(ref.data, &commit) ||
	    store_read(h->store, &commit, COMMIT_MAX, &text, e) < 0 ||
	    !text_starts(buf_text(&text), "tree ") || !oid_parse(text.data + 5, &tree))
		return NULL;
	const char *line = strrchr(text_trim(text.data), '\n');
	json_t *record = line ? json_loads(line, 0, NULL) : NULL;

	if (record)
		name_objects(record, &commit, &tree);
	return record;
}

static int by_number(const void *a, const void *b)
{
	return strverscmp(*(char *const *)a, *(char *const *)b);
}

static json_t *lookup(const struct history *h, int64_t id)
{
	size_t low = 0, high = json_array_size(h->records);

	while (low < high) {
		size_t middle = (low + high) / 2;
		json_t *record = json_array_get(h->records, middle);

		if (js_int(record, "id", 0) == id)
			return record;
		if (js_int(record, "id", 0) > id)
			high = middle;
		else
			low = middle + 1;
	}
	return NULL;
}

/* A loss of power leaves a ref empty if it had not been flushed. */
static bool drop_if_torn(const struct history *h, int64_t id)
{
	AUTO_FREE char *path = history_ref(h, id);
	struct stat st;

	return fstatat(h->store->dir, path, &st, 0) == 0 && !st.st_size &&
	       unlinkat(h->store->dir, path, 0) == 0;
}

int history_load(struct history *h, struct err *e)
{
	AUTO_FREE char *path = refs_path(h);
	AUTO_STRV struct strv names = { 0 };

	if (store_list(h->store, path, &names, e) < 0 && e->code != ENOENT)
		return -1;
	json_t *records = json_array();

	h->unreadable = 0;
	if (names.count)
		qsort(names.items, names.count, sizeof *names.items, by_number);
	for (size_t i = 0; i < names.count; i++) {
		struct err ignored = { 0 };
		int64_t id;

		if (units_number(names.items[i], 0, INT32_MAX, &id, &ignored) < 0)
			continue;
		json_t *known = json_incref(lookup(h, id));
		json_t *record = known ? known : read_record(h, id, &ignored);

		if (json_array_append_new(records, record) < 0 && !drop_if_torn(h, id))
			h->unreadable++;
		h->next = MAX(h->next, id + 1);
	}
	json_decref(h->records);
	h->records = records;
	return 0;
}

void history_free(struct history *h)
{
	js_drop(&h->records);
}

json_t *history_last(const struct history *h)
{
	return json_array_get(h->records, json_array_size(h->records) - 1);
}

json_t *history_find(const struct history *h, int64_t id, struct err *e)
{
	json_t *record = lookup(h, id);

	if (record)
		return record;
	if (!history_last(h))
		err_set(e, 0, "this session has no checkpoints");
	else if (id >= 0 && id < h->next)
		err_set(e, 0,
			"checkpoint %" PRId64
			" has expired; `bellglass checkpoints` lists the rest",
			id);
	else
		err_set(e, 0, "there is no checkpoint %" PRId64 "; the latest is %" PRId64, id,
			js_int(history_last(h), "id", 0));
	return NULL;
}

const json_t *history_rollback_at(const struct history *h, int64_t segment)
{
	size_t count = json_array_size(h->records), at = count;
	const json_t *found = NULL;

	while (at && js_int(found, "epoch", segment) >= segment)
		found = json_array_get(h->records, --at);
	int64_t id = js_int(found, "id", 0), below = INT64_MAX;

	while (count-- > at + 1) {
		const json_t *later = json_array_get(h->records, count);

		if (js_int(later, "id", 0) >= below)
			continue; /* It was undone. */
		if (js_int(later, "to", -1) == id)
			return NULL;
		if (js_is(later, "kind", "undo"))
			below = js_int(later, "to", 0);
	}
	return js_is(found, "kind", "rollback") && id < below ? found : NULL;
}

struct entry history_root(const json_t *record)
{
	struct entry root = { .name = "", .kind = ENTRY_DIR };

	root.mode = js_int(record, "mode", 0755) & 07777;
	oid_parse(js_str(record, "tree", NULL), &root.oid);
	return root;
}

static void write_commit(const git_oid *tree, const json_t *record, int64_t now, struct buf *out)
{
	static const char *const roles[] = { "author", "committer" };
	const char *label = js_str(record, "label", "");

	buf_printf(out, "tree %s\n", oid_show(tree).text);
	for (size_t i = 0; i < COUNT(roles); i++)
		buf_printf(out, "%s bellglass <bellglass@localhost> %" PRId64 " +0000\n", roles[i],
			   now / 1000);
	buf_printf(out, "\n%" PRId64 ": ", js_int(record, "id", 0));
	text_escape(out, label, strlen(label));
	buf_puts(out, "\n\n");
	js_line(out, record);
}

static int write_ref(const struct history *h, const git_oid *commit, bool durable, struct err *e)
{
	AUTO_FREE char *dir = refs_path(h), *path = history_ref(h, h->next);
	AUTO_FREE char *text = xasprintf("%s\n", oid_show(commit).text);

	if (file_make_dirs(h->store->dir, dir, 0700, e) < 0)
		return -1;
	if (store_write_file(h->store, path, text, strlen(text), durable, e) == 0)
		return 0;
	unlinkat(h->store->dir, path, 0); /* It is there if only the flush failed. */
	return -1;
}

int history_flush(struct history *h, struct err *e)
{
	AUTO_DICT struct dict refs = { 0 };
	AUTO_FREE char *dir = refs_path(h);
	const json_t *record;
	size_t i;

	/* Only a start's checkpoint is left unflushed, and an earlier worker may have taken it. */
	json_array_foreach (h->records, i, record) {
		AUTO_FREE char *ref = history_ref(h, js_int(record, "id", 0));

		if (js_is(record, "kind", "start"))
			flush_add(&refs, ref);
	}
	flush_add(&refs, dir);
	return store_sync(h->store, e) < 0 ? -1 : flush_paths(h->store->dir, &refs, e);
}

int history_add(struct history *h, const struct entry *root, json_t *record, bool durable,
		struct err *e)
{
	struct store *s = h->store;
	AUTO_BUF struct buf text = { 0 };
	int64_t now = clock_wall_ms();
	git_oid filler, commit;

	js_set_int(record, "id", h->next);
	js_set_text(record, "time", clock_stamp(now).text);
	js_set_int(record, "mode", root->mode);
	write_commit(&root->oid, record, now, &text);
	if (store_put(s, GIT_OBJECT_BLOB, "", 0, &filler, e) < 0 ||
	    store_put(s, GIT_OBJECT_COMMIT, text.data, text.len, &commit, e) < 0 ||
	    store_commit(s, false, e) < 0 || (durable && store_sync(s, e) < 0) ||
	    write_ref(h, &commit, durable, e) < 0)
		return -1;
	name_objects(record, &commit, &root->oid);
	json_array_append(h->records, record);
	h->next++;
	return 0;
}

int history_remove(struct history *h, int64_t id, struct err *e)
{
	AUTO_FREE char *path = history_ref(h, id);

	if (unlinkat(h->store->dir, path, 0) < 0 && errno != ENOENT)
		return err_set(e, errno, "remove checkpoint %" PRId64, id);
	for (size_t i = json_array_size(h->records); i--;)
		if (js_int(json_array_get(h->records, i), "id", 0) == id)
			json_array_remove(h->records, i);
	return 0;
}

int history_remove_all(struct history *h, struct err *e)
{
	AUTO_FREE char *path = refs_path(h);

	json_array_clear(h->records);
	return file_remove_tree(h->store->dir, path, e);
}

int history_each(struct store *s, history_fn *visit, void *arg, struct err *e)
{
	AUTO_STRV struct strv keys = { 0 };

	if (store_list(s, SESSIONS, &keys, e) < 0)
		return -1;
	for (size_t i = 0; i < keys.count; i++) {
		AUTO_HISTORY struct history h = { .store = s, .key = keys.items[i] };

		if (history_load(&h, e) < 0 || visit(arg, &h, e) < 0)
			return -1;
	}
	return 0;
}

bool history_any_in_use(struct store *s, const char *except_key)
{
	AUTO_STRV struct strv keys = { 0 };

	store_list(s, SESSIONS, &keys, &(struct err){ 0 });
	for (size_t i = 0; i < keys.count; i++) {
		struct history h = { .store = s, .key = keys.items[i] };
		AUTO_FD int idle = history_lock(&h, LOCK_EX | LOCK_NB);

		if (idle < 0 && strcmp(h.key, except_key) != 0)
			return true;
	}
	return false;
}

#include "session/worker/store/upgrade.h"

#include <string.h>

#include "base/dict.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "session/worker/store/history.h"
#include "session/worker/store/marker.h"
#include "session/worker/store/repack.h"
#include "session/worker/store/sealing.h"

/* What cannot be read is passed over: it is no worse off afterwards. */
struct upgrade {
	struct store *store;
	struct dict seen;    /* An object's name with its path. */
	struct dict renamed; /* For each sealed blob and finished tree, its new name. */
	struct dict moves;   /* For each ref, its new text. */
};

static void upgrade_free(struct upgrade *u)
{
	dict_free(&u->seen);
	dict_free(&u->renamed);
	dict_free(&u->moves);
}

static void rename_object(struct upgrade *u, const git_oid *from, const git_oid *to)
{
	dict_put(&u->renamed, oid_show(from).text, xstrdup(oid_show(to).text), free);
}

static bool find_renamed(const struct upgrade *u, git_oid *oid)
{
	return oid_parse(dict_value(&u->renamed, oid_show(oid).text), oid);
}

static bool is_new_at(struct upgrade *u, const git_oid *oid, const char *path)
{
	AUTO_FREE char *both = xasprintf("%s%s", oid_show(oid).text, path);

	return !dict_add(&u->seen, both)->number++;
}

static int seal_blob(struct upgrade *u, const git_oid *oid, const char *path, struct err *e)
{
	struct store *s = u->store;
	AUTO_BUF struct buf bytes = { 0 };
	uint64_t size = store_object_size(s, oid);
	git_oid sealed_oid;

	if ((size != UINT64_MAX && !sealing_suspects(s, path, size)) ||
	    store_read(s, oid, SEALING_SIZE_MAX, &bytes, &(struct err){ 0 }) < 0 ||
	    !sealing_holds_secrets(s, path, bytes.data, bytes.len))
		return 0;
	/* After a crash it may be sealed already, and its copies not. */
	git_oid plain = object_hash(GIT_OBJECT_BLOB, bytes.data, bytes.len);

	if (sealing_put(s, path, NULL, bytes.data, bytes.len, &sealed_oid, e) < 0)
		return -1;
	rename_object(u, &plain, &sealed_oid);
	return 0;
}

static int seal_below(struct upgrade *u, const git_oid *tree, const char *path, struct err *e)
{
	AUTO_LISTING struct listing l = { 0 };

	if (store_read_tree(u->store, tree, &l, &(struct err){ 0 }) < 0)
		return 0;
	for (size_t i = 0; i < l.count; i++) {
		const struct entry *entry = l.items[i];
		AUTO_FREE char *below = xasprintf("%s%s%s", path, *path ? "/" : "", entry->name);

		if ((entry->kind == ENTRY_DIR || entry->kind == ENTRY_FILE) &&
		    is_new_at(u, &entry->oid, below) &&
		    (entry->kind == ENTRY_DIR ? seal_below : seal_blob)(u, &entry->oid, below, e) <
			    0)
			return -1;
	}
	return 0;
}

/* A secret's bytes are replaced under every name, so that renamed copies are sealed too. */
static int rewrite_tree(struct upgrade *u, git_oid *oid, struct err *e)
{
	struct store *s = u->store;
	AUTO_LISTING struct listing l = { 0 };
	git_oid old = *oid;

	if (find_renamed(u, oid) || store_read_tree(s, oid, &l, &(struct err){ 0 }) < 0)
		return 0;
	for (size_t i = 0; i < l.count; i++) {
		struct entry *entry = (struct entry *)l.items[i];

		if (entry->kind == ENTRY_FILE)
			find_renamed(u, &entry->oid);
		if (entry->kind == ENTRY_DIR && rewrite_tree(u, &entry->oid, e) < 0)
			return -1;
	}
	int result = store_put_tree(s, l, oid, e);

	rename_object(u, &old, oid);
	return result;
}

static int seal_session(void *u, struct history *h, struct err *e)
{
	for (size_t i = 0; i < json_array_size(h->records); i++) {
		struct entry root = history_root(json_array_get(h->records, i));

		if (seal_below(u, &root.oid, "", e) < 0)
			return -1;
	}
	return 0;
}

static int rewrite_checkpoint(struct upgrade *u, const struct history *h, const json_t *record,
			      struct err *e)
{
	struct store *s = u->store;
	AUTO_FREE char *ref = history_ref(h, js_int(record, "id", 0));
	AUTO_BUF struct buf text = { 0 };
	git_oid tree = history_root(record).oid, commit;

	if (rewrite_tree(u, &tree, e) < 0)
		return -1;
	if (js_is(record, "tree", oid_show(&tree).text) ||
	    !oid_parse(js_str(record, "commit", NULL), &commit))
		return 0;
	if (store_read(s, &commit, UINT64_MAX, &text, e) < 0)
		return -1;
	memcpy(text.data + strlen("tree "), oid_show(&tree).text, OID_DIGITS);
	int result = store_put(s, GIT_OBJECT_COMMIT, text.data, text.len, &commit, e);

	dict_put(&u->moves, ref, xasprintf("%s\n", oid_show(&commit).text), free);
	return result;
}

static int rewrite_session(void *u, struct history *h, struct err *e)
{
	for (size_t i = 0; i < json_array_size(h->records); i++)
		if (rewrite_checkpoint(u, h, json_array_get(h->records, i), e) < 0)
			return -1;
	return 0;
}

/* New objects are on the disk before a ref names them, and refs before the old objects go. */
static int rewrite(struct store *s, struct err *e)
{
	__attribute__((cleanup(upgrade_free))) struct upgrade u = { .store = s };

	if (history_each(s, seal_session, &u, e) < 0)
		return -1;
	if (!u.renamed.count)
		return 0;
	unlinkat(s->dir, STORE_STAT_CACHE, 0);
	if (history_each(s, rewrite_session, &u, e) < 0 || store_commit(s, true, e) < 0)
		return -1;
	DICT_FOREACH (ref, &u.moves)
		if (store_write_file(s, ref->key, ref->value, strlen(ref->value), true, e) < 0)
			return -1;
	return 0;
}

/* A running session, and the note of an unfinished rollback, name the objects that would go. */
static bool is_in_use(struct store *s)
{
	AUTO_STRV struct strv names = { 0 };

	if (!store_is_alone(s) || store_list(s, ".", &names, &(struct err){ 0 }) < 0)
		return true;
	for (size_t i = 0; i < names.count; i++)
		if (text_starts(names.items[i], "rollback"))
			return true;
	return history_any_in_use(s, "");
}

static int upgrade_locked(struct store *s, struct err *e)
{
	if (is_in_use(s))
		return 0;
	if (rewrite(s, e) < 0)
		return -1;
	/* From here on any pruning finishes the work, so it is not done again. */
	int pruned = repack_prune(s, e);

	marker_all_sealed(s, &(struct err){ 0 });
	return pruned;
}

int upgrade_store(struct store *s, struct err *e)
{
	if (!s->marker.has_plain_secrets)
		return 0;
	int result = store_begin(s, e) < 0 ? -1 : upgrade_locked(s, e);

	store_end(s);
	if (result == 0)
		return 0;
	err_wrap(e, "older checkpoints may still hold secrets unsealed");
	return err_hint(e, "`bellglass gc` tries again");
}

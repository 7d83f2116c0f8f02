#include "session/worker/restore/stack.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/mem.h"

#define STACK "reftable"
#define LIST "tables.list"

enum { LIST_MAX = 1 << 20, TABLE_MAX = 256 << 20 };

static bool read_file(const struct tree_view *v, const struct entry *git, const char *name,
		      size_t max, struct buf *out)
{
	AUTO_FREE char *path = xasprintf(STACK "/%s", name);
	struct err ignored = { 0 };
	struct entry_ref file;

	return tree_view_find(v, git, path, &file, &ignored) == 0 &&
	       entry_is(entry_ref_get(&file), ENTRY_FILE) &&
	       tree_view_read(v, entry_ref_get(&file), max, out, &ignored) == 0;
}

static bool list_tables(const struct tree_view *v, const struct entry *git, struct strv *names)
{
	AUTO_BUF struct buf list = { 0 };

	if (!read_file(v, git, LIST, LIST_MAX, &list))
		return false;
	strv_split(names, buf_text(&list), "\n");
	return names->count > 0;
}

bool stack_read(const struct tree_view *v, const struct entry *git, struct reftable *out)
{
	AUTO_STRV struct strv names = { 0 };
	bool whole = list_tables(v, git, &names);

	for (size_t i = 0; whole && i < names.count; i++) {
		AUTO_BUF struct buf table = { 0 };

		whole = read_file(v, git, names.items[i], TABLE_MAX, &table) &&
			reftable_read(out, table.data, table.len);
		out->memory += table.len;
	}
	if (!whole)
		reftable_free(out);
	reftable_settle(out);
	return whole;
}

static void take(struct reftable *to, const struct reftable *from, const struct strv *refs,
		 bool those)
{
	for (enum reftable_section s = 0; s < REFTABLE_SECTIONS; s++)
		for (size_t i = 0; i < from->sections[s].count; i++)
			if (strv_has(refs, from->sections[s].items[i].key) == those)
				reftable_add(to, s, &from->sections[s].items[i]);
	to->id_size = from->id_size;
	to->last_update = MAX(to->last_update, from->last_update);
}

/* The tables in use now must outlast the list that names them. Git clears them away later. */
static void leave_alone(struct plan *p, const struct pair *git, const struct entry *side)
{
	AUTO_STRV struct strv names = { 0 };

	list_tables(p->view, side, &names);
	strv_add(&names, LIST);
	for (size_t i = 0; i < names.count; i++)
		strv_addf(&p->foreign, "%s/" STACK "/%s", git->path, names.items[i]);
}

static void plan_file(struct plan *p, const struct pair *git, const char *name, struct buf *bytes)
{
	AUTO_FREE char *path = xasprintf("%s/" STACK "/%s", git->path, name);
	const struct node *stack = node_child(node_of(git->before), STACK);
	const struct node *have = node_child(stack, name);
	struct entry want = { .kind = ENTRY_FILE, .mode = node_child(stack, LIST)->entry.mode };

	strv_add(&p->foreign, path);
	plan_add_bytes(p, path, have ? &have->entry : NULL, &want, bytes);
}

/* The table comes first, so that the list never names a file that is missing. */
static int plan_table(struct plan *p, const struct pair *git, const struct reftable *t,
		      struct err *e)
{
	AUTO_BUF struct buf table = { 0 }, list = { 0 };

	if (!reftable_write(t, &table))
		return err_set(e, 0,
			       "%s has too many refs to keep another worktree's branch; "
			       "--keep-git leaves .git alone",
			       git->path);
	git_oid hash = object_hash(GIT_OBJECT_BLOB, table.data, table.len);
	AUTO_FREE char *name = xasprintf("0x%012x-0x%012" PRIx64 "-%.8s.ref", 0, t->last_update,
					 oid_show(&hash).text);

	buf_printf(&list, "%s\n", name);
	plan_file(p, git, name, &table);
	plan_file(p, git, LIST, &list);
	return 0;
}

int stack_spare(struct plan *p, const struct pair *git, const struct strv *spared, struct err *e)
{
	AUTO_REFTABLE struct reftable now = { 0 }, then = { 0 }, wanted = { 0 };
	AUTO_FREE char *path = xasprintf("%s/" STACK, git->path);

	if (!spared->count || scope_of(&p->paths, path) != SCOPE_INSIDE ||
	    !stack_read(p->view, git->before, &now) || !stack_read(p->view, git->after, &then) ||
	    now.id_size != then.id_size)
		return 0;
	take(&wanted, &then, spared, false);
	take(&wanted, &now, spared, true);
	reftable_settle(&wanted);
	if (reftable_same(&wanted, &then))
		return 0;
	leave_alone(p, git, git->before);
	leave_alone(p, git, git->after);
	/* A rollback that was cut short is finished only if nobody has written the list since. */
	if (reftable_same(&wanted, &now) ||
	    (p->from && !tree_view_same_at(p->view, git->before, git->third, STACK "/" LIST)))
		return 0;
	return plan_table(p, git, &wanted, e);
}

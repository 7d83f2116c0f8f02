#include "session/worker/transfer/ref_updates.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/mem.h"
#include "session/worker/restore/reftable.h"

static int append(struct locked *l, const char *dir, const char *path, const char *line,
		  struct err *e)
{
	AUTO_BUF struct buf text = { 0 };
	const struct buf *old;

	if (dotgit_read(l->git, dir, path, &old, e) < 0)
		return -1;
	buf_add(&text, old ? old->data : "", old ? old->len : 0);
	buf_printf(&text, "%s\n", line);
	return locked_set(l, dir, path, &text, e);
}

/* Takes a ref out of packed-refs. That is locked in any case, so that nobody packs it now. */
static int unpack(struct locked *l, const char *name, struct err *e)
{
	AUTO_FREE char *ending = xasprintf(" %s\n", name);
	AUTO_BUF struct buf text = { 0 };
	const struct buf *old;

	if (dotgit_read(l->git, "", "packed-refs", &old, e) < 0)
		return -1;
	const char *all = old ? old->data : "", *found = strstr(all, ending), *start = found;

	while (start && start > all && start[-1] != '\n')
		start--;
	buf_add(&text, all, found ? (size_t)(start - all) : strlen(all));
	buf_puts(&text, found ? found + strlen(ending) : "");
	return locked_set(l, "", "packed-refs", old ? &text : NULL, e);
}

static int plan_file(const struct ref_updates *u, const struct ref_update *ref, const char *dir,
		     struct locked *l, struct err *e)
{
	if (!ref->name)
		return 0;
	AUTO_FREE char *log = xasprintf("logs/%s", ref->name);
	AUTO_FREE char *line = xasprintf("%s %s %s <%s> %" PRId64 " +0000\t%s",
					 oid_show(&ref->from).text, oid_show(&ref->to).text,
					 u->who.name, u->who.email, clock_wall_ms() / 1000, u->why);
	AUTO_BUF struct buf text = { 0 };

	if (!*ref->value)
		return unpack(l, ref->name, e) < 0 || locked_set(l, dir, log, NULL, e) < 0
			       ? -1
			       : locked_set(l, dir, ref->name, NULL, e);
	buf_printf(&text, "%s\n", ref->value);
	return append(l, dir, log, line, e) < 0 ? -1 : locked_set(l, dir, ref->name, &text, e);
}

static void add_records(const struct ref_updates *u, const struct ref_update *ref,
			const struct reftable *stack, struct reftable *top)
{
	const struct reftable_records *logs = &stack->sections[REFTABLE_LOGS];
	AUTO_FREE char *message = xasprintf("%s\n", u->why);

	reftable_set(top, ref->name, ref->value);
	if (*ref->value)
		reftable_log(top, ref->name,
			     &(struct reftable_log){ ref->from.id, ref->to.id, u->who.name,
						     u->who.email, message,
						     (uint64_t)clock_wall_ms() / 1000 });
	for (size_t i = 0; !*ref->value && i < logs->count; i++) {
		struct reftable_record gone = logs->items[i];

		gone.type = REFTABLE_DELETED;
		gone.value_size = 0;
		if (strcmp(gone.key, ref->name) == 0)
			reftable_add(top, REFTABLE_LOGS, &gone);
	}
}

/* One more table on the stack in `dir`. It comes first, so that the list never names no file. */
static int plan_table(const struct ref_updates *u, const struct ref_update *refs, size_t count,
		      const char *dir, struct locked *l, struct err *e)
{
	AUTO_REFTABLE struct reftable stack = { 0 }, top = { .id_size = OID_BYTES };
	AUTO_BUF struct buf table = { 0 };

	if (dotgit_stack(l->git, dir, &stack, e) < 0)
		return -1;
	top.first_update = top.last_update = stack.last_update + 1;
	for (size_t i = 0; i < count; i++)
		if (refs[i].name)
			add_records(u, &refs[i], &stack, &top);
	if (!top.sections[REFTABLE_REFS].count)
		return 0;
	reftable_sort(&top);
	if (!reftable_write(&top, &table))
		return err_set(e, 0, "the refs do not fit in a table");
	git_oid hash = object_hash(GIT_OBJECT_BLOB, table.data, table.len);
	AUTO_FREE char *path = xasprintf("reftable/0x%012" PRIx64 "-0x%012" PRIx64 "-%.8s.ref",
					 top.last_update, top.last_update, oid_show(&hash).text);

	if (locked_set(l, dir, path, &table, e) < 0)
		return -1;
	return append(l, dir, DOTGIT_TABLES, path + strlen("reftable/"), e);
}

int ref_updates_plan(const struct ref_updates *u, struct locked *l, struct err *e)
{
	const char *own = l->git->own;

	if (!dotgit_has(l->git, "", DOTGIT_TABLES))
		return plan_file(u, &u->branch, "", l, e) < 0 ? -1
							      : plan_file(u, &u->head, own, l, e);
	if (!*own)
		return plan_table(u, (struct ref_update[]){ u->branch, u->head }, 2, "", l, e);
	return plan_table(u, &u->branch, 1, "", l, e) < 0 ? -1
							  : plan_table(u, &u->head, 1, own, l, e);
}

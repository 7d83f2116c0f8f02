#include "backends/rows/backend.h"

#include <strings.h>

#include "backends/rows/vm/processor.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"

static const struct backend_ops *const rows[] = {
	&backend_process,  &backend_confined,  &backend_container,
	&backend_rootless, &backend_gvisor,    &backend_firecracker,
	&backend_kata,     &backend_qemu_disk, &backend_qemu_virtiofs,
};

const struct backend_ops *backend_at(size_t index)
{
	return index < COUNT(rows) ? rows[index] : NULL;
}

const struct backend_ops *backend_find(const char *name, struct err *e)
{
	struct text_guess guess = { .typed = name };
	AUTO_BUF struct buf names = { 0 };

	for (size_t i = 0; i < COUNT(rows); i++) {
		if (strcasecmp(rows[i]->name, name) == 0)
			return rows[i];
		text_guess_offer(&guess, rows[i]->name);
		buf_printf(&names, "%s%s", i ? ", " : "", rows[i]->name);
	}
	err_set(e, 0, "unknown row '%.80s'", name);
	if (guess.best)
		err_hint(e, "did you mean '%s'? The rows are %s", guess.best, buf_text(&names));
	else
		err_hint(e, "the rows are %s", buf_text(&names));
	return NULL;
}

const char *backend_name(const struct backend_ops *row)
{
	return row->name;
}

struct account backend_account(const struct backend_ops *row)
{
	enum { FIRST_USER = 1000 };

	if (row->root_inside)
		return (struct account){ 0, 0 };
	if (row->contains && geteuid() == 0)
		return (struct account){ FIRST_USER, FIRST_USER };
	return (struct account){ geteuid(), getegid() };
}

const char *backend_summary(const struct backend_ops *row)
{
	return row->summary;
}

unsigned backend_weakens(const struct backend_ops *row)
{
	return row->weakens | (row->contains ? WEAKEN_WORKSPACE : 0);
}

bool backend_copies(const struct backend_ops *row)
{
	return row->copies;
}

bool backend_contains(const struct backend_ops *row)
{
	return row->contains;
}

int backend_available(const struct backend_ops *row, struct err *e)
{
	return row->available(NULL, e);
}

int backend_kvm(struct err *e)
{
	return processor_kvm(e);
}

void listeners_add(struct listeners *list, enum listener_kind kind, int fd)
{
	if (list->count < LISTENERS_MAX)
		list->items[list->count++] = (struct listener){ kind, fd };
	else
		close(fd);
}

void listeners_close(struct listeners *list)
{
	while (list->count)
		fd_drop(&list->items[--list->count].fd);
}

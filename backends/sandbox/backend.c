#include "backends/sandbox/backend.h"

#include <unistd.h>

const char *backend_name(const struct backend_ops *row)
{
	return row->name;
}

struct account backend_account(const struct backend_ops *row)
{
	enum { FIRST_USER = 1000 };

	if (row->root_inside)
		return (struct account){ 0, 0 };
	if (row->elsewhere || (row->contains && geteuid() == 0))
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

bool backend_elsewhere(const struct backend_ops *row)
{
	return row->elsewhere;
}

bool backend_keeps_layer(const struct backend_ops *row)
{
	return row->keeps_layer;
}

bool backend_contains(const struct backend_ops *row)
{
	return row->contains;
}

int backend_available(const struct backend_ops *row, struct err *e)
{
	return row->available(NULL, e);
}

bool backend_nests(const struct backend_ops *row)
{
	return row->nests;
}

bool backend_boots(const struct backend_ops *row)
{
	return row->boots;
}

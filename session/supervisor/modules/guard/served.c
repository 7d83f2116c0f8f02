#include "session/supervisor/modules/guard/served.h"
#include "base/mem.h"

static int open_tree(UNUSED struct guarded_tree *t, UNUSED struct mount *mount,
		     UNUSED struct err *e)
{
	return 0;
}

static int start(UNUSED struct guarded_tree *t, UNUSED struct err *e)
{
	return 0;
}

static int settle(UNUSED struct guarded_tree *t, UNUSED enum sandbox_moment moment,
		  UNUSED struct err *e)
{
	return 0;
}

static void close_tree(UNUSED struct guarded_tree *t)
{
}

const struct transport served_transport = {
	.name = "served", .open = open_tree, .start = start, .settle = settle, .close = close_tree
};

bool served_available(void)
{
	return true;
}

bool served_waiting(UNUSED const struct guarded_tree *t)
{
	return false;
}

void served_refuse_waiting(UNUSED struct guarded_tree *t)
{
}

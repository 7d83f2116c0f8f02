#include "base/mem.h"
#include "session/supervisor/modules/guard/guarded.h"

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

const struct transport synced_transport = {
	.name = "synced", .open = open_tree, .start = start, .settle = settle, .close = close_tree
};

#include "base/mem.h"
#include "session/supervisor/modules/guard/guarded.h"

static int configure(UNUSED struct guarded_tree *t, UNUSED json_t *config, UNUSED struct err *e)
{
	return 0;
}

static void on_message(UNUSED struct guarded_tree *t, UNUSED json_t *body)
{
}

const struct guard_rule masks_rule = { "masks", configure, on_message };
const struct part masks_part = { .name = "masks" };

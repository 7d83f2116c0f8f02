#include "base/mem.h"
#include "session/supervisor/modules/guard/guarded.h"

static int configure(UNUSED struct guarded_tree *t, UNUSED json_t *config, UNUSED struct err *e)
{
	return 0;
}

static void on_message(UNUSED struct guarded_tree *t, UNUSED json_t *body)
{
}

const struct guard_rule record_rule = { "record", configure, on_message };

#include "session/egress/found.h"

#include "base/mem.h"

void found_offer(UNUSED struct session *s, UNUSED const char *name, UNUSED const char *path,
		 UNUSED const char *host, UNUSED const char *placeholder,
		 UNUSED const struct secret *value)
{
}

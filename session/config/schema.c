#include "session/config/schema.h"

struct settings *session_settings(void)
{
	static const struct setting_spec *const tables[] = {
		session_keys,  board_keys,      sandbox_keys, agent_keys, vm_keys,
		pod_keys,      checkpoint_keys, egress_keys,  port_keys,  host_keys,
		terminal_keys, ui_keys,         remote_keys,  NULL,
	};

	return settings_new(tables);
}

/* The parts of a session, in the order that they start. */
#include "base/mem.h"
#include "session/ports/ports.h"
#include "session/session.h"

static const struct part *const parts[] = {
	&life_part,      &setup_part, /* Plans the files and variables, which later parts add to.
				       */
	&isolation_part, &workspace_part, &egress_part, &ports_part,
	&home_part, /* Seeds the private home with the placeholders that egress has made. */
	&host_part,      &screen_part,    &tasks_part,  &unattended_part,
};

const struct part *session_part_at(size_t index)
{
	return index < COUNT(parts) ? parts[index] : NULL;
}

struct settings *session_settings(void)
{
	const struct setting_spec *tables[COUNT(parts) + 2] = { 0 };
	size_t count = 0;

	for (size_t i = 0; i < COUNT(parts); i++)
		if (parts[i]->settings)
			tables[count++] = parts[i]->settings;
	tables[count] = ui_settings;
	return settings_new(tables);
}

/* The limits that a session has without asking, and what is said of those in force. */
#include <sys/param.h>
#include <sys/statfs.h>

#include "backends/linux/cgroup.h"
#include "backends/linux/machine.h"
#include "session/supervisor/modules/isolation/isolation.h"

/* Where the kernel allows more, the machine would stall long before. */
enum { TASKS_MAX = 32768 };

void limits_choose_defaults(struct session *s)
{
	struct default_limits *d = &s->plan.defaults;
	int64_t share = settings_number(s->settings, "limit.share");

	d->disk_floor = settings_text(s->settings, "limit.disk-floor")
				? settings_number(s->settings, "limit.disk-floor")
				: DISK_FLOOR_BY_SIZE;
	if (share == 100)
		return;
	int64_t tasks = machine_tasks();

	d->memory = cgroup_own_memory(machine_memory().total) / 100 * share;
	d->pids = MIN(tasks, TASKS_MAX) * share / 150;
	/* An explicit limit counts these files itself. */
	d->tmpfs = settings_number(s->settings, "limit.memory") ? 0 : d->memory / 2;
}

static void set_if_any(json_t *object, const char *key, int64_t amount)
{
	if (amount)
		json_object_set_new(object, key, json_integer(amount));
}

json_t *limits_describe(const struct session *s)
{
	const struct limits *limits = sandbox_limits(s->box);
	json_t *data = json_object();
	struct statfs fs;

	set_if_any(data, "memory", limits->memory);
	set_if_any(data, "pids", limits->pids);
	set_if_any(data, "millicores", limits->millicores);
	set_if_any(data, "io", limits->io);
	if (statfs(s->workspace, &fs) == 0)
		set_if_any(data, "disk_floor",
			   launch_disk_floor(s->plan.defaults.disk_floor,
					     (int64_t)fs.f_blocks * fs.f_bsize));
	return data;
}

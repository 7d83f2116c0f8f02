#include "backends/launch.h"

#include "base/child.h"
#include "base/mem.h"
#include "base/text.h"

void launch_mount(struct launch *plan, enum mount_kind kind, enum mount_role role,
		  const char *source, const char *target)
{
	plan->mounts =
		xgrow(plan->mounts, &plan->mount_room, plan->mount_count, sizeof *plan->mounts);
	plan->mounts[plan->mount_count++] = (struct mount){
		.kind = kind,
		.role = role,
		.source = source ? xstrdup(source) : NULL,
		.target = xstrdup(target),
	};
}

char *launch_find_program(const struct launch *plan, const char *name)
{
	AUTO_STRV struct strv writable = { 0 };

	for (size_t i = 0; plan && i < plan->mount_count; i++)
		if (plan->mounts[i].kind == MOUNT_RW)
			strv_add(&writable, plan->mounts[i].source);
	return child_find(name, &writable);
}

char *launch_docker_socket(void)
{
	const char *host = getenv("DOCKER_HOST");
	const char *path =
		host && text_starts(host, "unix:///") ? host + 7 : "/var/run/docker.sock";
	char *real = realpath(path, NULL);

	return real ? real : xstrdup(path);
}

void launch_free(struct launch *plan)
{
	for (size_t i = 0; i < plan->mount_count; i++) {
		free(plan->mounts[i].source);
		free(plan->mounts[i].target);
	}
	free(plan->mounts);
	free(plan->name);
	free(plan->workspace);
	free(plan->home);
	free(plan->scratch);
	free(plan->image);
	free(plan->image_id);
	strv_free(&plan->env);
	*plan = (struct launch){ 0 };
}

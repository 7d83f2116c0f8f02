#include "backends/plan/launch.h"

#include <string.h>

#include "base/child.h"
#include "base/fd.h"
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
		.server = -1,
	};
}

void launch_unmount(struct launch *plan, size_t index)
{
	struct mount *m = &plan->mounts[index];

	free(m->source);
	free(m->target);
	memmove(m, m + 1, (--plan->mount_count - index) * sizeof *m);
}

int launch_peek_served(int sock, struct mount_served *out)
{
	size_t count = 1;
	int device = -1;

	if (fd_peek(sock, out, sizeof *out, &device, &count) >= 0 && !count)
		errno = EMFILE;
	return device;
}

void launch_writable(const struct launch *plan, struct strv *out)
{
	/* No mount names it on a row with no boundary, or where the agent has a staged copy. */
	if (plan && plan->workspace)
		strv_add(out, plan->workspace);
	for (size_t i = 0; plan && i < plan->mount_count; i++) {
		const struct mount *m = &plan->mounts[i];

		if (m->kind == MOUNT_RW)
			strv_add(out, m->source);
		/* Its source may be a copy, whose changes reach the real one. */
		if (m->kind == MOUNT_RW && (m->role == ROLE_WORKSPACE || m->role == ROLE_USER) &&
		    !strv_has(out, m->target))
			strv_add(out, m->target);
	}
}

char *launch_find_program(const struct launch *plan, const char *name)
{
	AUTO_STRV struct strv writable = { 0 };

	launch_writable(plan, &writable);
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

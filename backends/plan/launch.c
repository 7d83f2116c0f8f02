#include "backends/plan/launch.h"

#include <string.h>

#include "base/child.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/paths.h"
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

const struct mount *launch_mount_over(const struct launch *plan, const char *path)
{
	const struct mount *best = NULL;

	for (const struct mount *m = plan->mounts; m < plan->mounts + plan->mount_count; m++)
		if (paths_within(path, m->target) &&
		    (!best || paths_within(m->target, best->target)))
			best = m;
	return best;
}

bool launch_is_bind(const struct mount *m)
{
	return m->kind == MOUNT_RO || m->kind == MOUNT_RW;
}

char *launch_seen_at(const struct launch *plan, size_t index, const char *path)
{
	const struct mount *m = &plan->mounts[index];

	if (!launch_is_bind(m) || !paths_within(path, m->source))
		return NULL;

	AUTO_FREE char *target = xasprintf("%s%s", m->target, path + strlen(m->source));

	return launch_mount_over(plan, target) == m ? mem_take(&target) : NULL;
}

void launch_hide(struct launch *plan, const char *path)
{
	for (size_t i = 0, count = plan->mount_count; i < count; i++) {
		AUTO_FREE char *target = launch_seen_at(plan, i, path);

		if (target)
			launch_mount(plan, MOUNT_HIDE, ROLE_HIDDEN, NULL, target);
	}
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

bool launch_writes_unguarded(const struct launch *plan)
{
	for (const struct mount *m = plan->mounts; m < plan->mounts + plan->mount_count; m++)
		if (m->kind == MOUNT_RW && m->server < 0 && m->role != ROLE_SESSION &&
		    (m->role == ROLE_USER || strcmp(m->source, m->target) == 0))
			return true;
	return plan->weaken & (WEAKEN_WORKSPACE | WEAKEN_HOME);
}

char *launch_find_program(const struct launch *plan, const char *name)
{
	AUTO_STRV struct strv writable = { 0 };

	launch_writable(plan, &writable);
	return child_find(name, &writable);
}

char *launch_need_program(const struct launch *plan, const char *name, const char *package,
			  struct err *e)
{
	char *path = launch_find_program(plan, name);

	if (!path) {
		err_set(e, 0, "%s is not installed", name);
		err_install(e, package);
	}
	return path;
}

char *launch_find_command(const struct launch *plan, const char *name, const char *search)
{
	AUTO_STRV struct strv dirs = { 0 };

	if (strchr(name, '/'))
		return *name == '/' ? xstrdup(name) : xasprintf("%s/%s", plan->workspace, name);
	strv_split(&dirs, search, ":");
	for (size_t i = 0; i < dirs.count; i++) {
		AUTO_FREE char *path = xasprintf("%s/%s", dirs.items[i], name);

		if (*path == '/' && access(path, X_OK) == 0)
			return mem_take(&path);
	}
	return NULL;
}

char *launch_docker_socket(void)
{
	const char *host = getenv("DOCKER_HOST");
	const char *path =
		host && text_starts(host, "unix:///") ? host + 7 : "/var/run/docker.sock";
	char *real = realpath(path, NULL);

	return real ? real : xstrdup(path);
}

const char *home_source(const struct launch *plan)
{
	const struct mount *last = NULL;

	for (size_t i = 0; i < plan->mount_count; i++)
		if (strcmp(plan->mounts[i].target, plan->home) == 0)
			last = &plan->mounts[i];
	return last && last->role == ROLE_HOME && last->kind == MOUNT_RW &&
			       strcmp(last->source, last->target) != 0
		       ? last->source
		       : NULL;
}

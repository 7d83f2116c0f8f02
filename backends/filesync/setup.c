#include "backends/filesync/setup.h"

#include <string.h>

#include "base/mem.h"

void vm_mounts_add(struct vm_mounts *mounts, enum vm_mount_kind kind, const char *target,
		   const char *source)
{
	mounts->items = xreallocarray(mounts->items, mounts->count + 1, sizeof *mounts->items);
	mounts->items[mounts->count++] =
		(struct vm_mount){ kind, xstrdup(target), xstrdup(source ? source : "") };
}

static const struct vm_mount *find(const struct vm_mounts *mounts, const char *path,
				   int (*compare)(const char *, const char *, size_t))
{
	const struct vm_mount *best = NULL;
	size_t longest = 0;

	for (size_t i = 0; i < mounts->count; i++) {
		const struct vm_mount *p = &mounts->items[i];
		size_t size = strlen(p->target);

		if (size >= longest && compare(path, p->target, size) == 0 &&
		    (!path[size] || path[size] == '/')) {
			best = p;
			longest = size;
		}
	}
	return best;
}

const struct vm_mount *vm_mounts_find(const struct vm_mounts *mounts, const char *path)
{
	return find(mounts, path, strncmp);
}

bool vm_mounts_open_to_guest(const struct vm_mounts *mounts, const char *path)
{
	const struct vm_mount *exact = find(mounts, path, strncmp);

	return exact && exact->kind == VM_MOUNT_SHARED &&
	       find(mounts, path, strncasecmp)->kind == VM_MOUNT_SHARED;
}

void setup_free(struct machine_setup *setup)
{
	for (size_t i = 0; i < setup->mounts.count; i++) {
		free(setup->mounts.items[i].target);
		free(setup->mounts.items[i].source);
	}
	free(setup->mounts.items);
	free(setup->hostname);
	free(setup->routers[0]);
	free(setup->routers[1]);
	*setup = (struct machine_setup){ 0 };
}

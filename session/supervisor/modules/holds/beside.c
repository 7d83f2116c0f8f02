#include "session/supervisor/modules/holds/beside.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/supervisor/modules/mounts/mount_plan.h"

enum { REPORTED_MAX = 20 };

/* The innermost mount above a path, or NULL for the root filesystem. */
static const struct mount *holder_of(const struct launch *plan, const char *path)
{
	const struct mount *best = NULL;

	for (const struct mount *m = plan->mounts; m < plan->mounts + plan->mount_count; m++)
		if (paths_within(path, m->target) && strcmp(path, m->target) != 0 &&
		    (!best || paths_within(m->target, best->target)))
			best = m;
	return best;
}

/* The workspace, or the repository that is shown around it. */
static char *project_of(const struct launch *plan)
{
	const char *top = plan->workspace;

	for (const struct mount *m = plan->mounts; m < plan->mounts + plan->mount_count; m++)
		if (m->role == ROLE_WORKSPACE && paths_within(top, m->target))
			top = m->target;
	return xstrdup(top);
}

/* The first step from `dir` towards a path below it. */
static char *step_towards(const char *dir, const char *path)
{
	return xstrndup(path, strlen(dir) + 1 + strcspn(path + strlen(dir) + 1, "/"));
}

/* The sandbox may run as another user, so the umask must not count. */
static int make_way(int top, char *below, struct err *e)
{
	for (char *slash = below; (slash = strchr(slash, '/')); *slash++ = '/') {
		*slash = 0;
		if (mkdirat(top, below, 0755) < 0 ? errno != EEXIST
						  : fchmodat(top, below, 0755, 0) < 0)
			return err_set(e, errno, "make a mount point at %s", below);
	}
	return 0;
}

static int make_mount_point(int top, const struct mount *m, size_t skip, struct err *e)
{
	struct stat st;
	bool is_file = m->kind == MOUNT_LINK ||
		       (m->source && stat(m->source, &st) == 0 && !S_ISDIR(st.st_mode));
	AUTO_FREE char *below = xasprintf("%s%s", m->target + skip, is_file ? "" : "/");

	if (make_way(top, below, e) < 0)
		return -1;
	if (is_file &&
	    (m->kind == MOUNT_LINK && m->source ? symlinkat(m->source, top, below)
						: mknodat(top, below, S_IFREG | 0644, 0)) < 0 &&
	    errno != EEXIST)
		return err_set(e, errno, "make a mount point at %s", m->target);
	return 0;
}

/* Shows at `dir` a read-only directory that has nothing but the mounts below it. */
static int cover(struct launch *plan, const char *dir, struct err *e)
{
	AUTO_FREE char *path = xasprintf("%s/beside", plan->scratch);
	AUTO_FREE char *real = mkdir(path, 0755) == 0 ? realpath(path, NULL) : NULL;
	AUTO_FD int top = real ? open(real, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;

	if (top < 0 || fchmod(top, 0755) < 0)
		return err_set(e, errno, "make %s", path);
	launch_mount(plan, MOUNT_RO, ROLE_SESSION, real, dir);
	for (struct mount *m = plan->mounts; m < plan->mounts + plan->mount_count; m++) {
		const struct mount *holder = holder_of(plan, m->target);

		if (!holder || strcmp(holder->target, dir) != 0 || m->kind == MOUNT_HIDE)
			continue;
		/* The guard would make a link of another name for its tree, too late for this. */
		if (m->role == ROLE_USER && m->source && strcmp(m->source, m->target) != 0)
			m->kind = MOUNT_LINK;
		if (make_mount_point(top, m, strlen(dir) + 1, e) < 0)
			return -1;
	}
	return 0;
}

static void list_visible(const char *inside, const char *kept, struct strv *out)
{
	AUTO_FD int root = open("/", O_PATH | O_CLOEXEC);
	AUTO_FD int dir = dir_open_beneath(root, kept + 1);
	AUTO_STRV struct strv names = { 0 };

	if (dir >= 0)
		dir_list(dir, &names);
	strv_sort(&names);
	for (size_t i = 0; i < names.count; i++)
		if (*names.items[i] != '.')
			strv_addf(out, "%s/%s", inside, names.items[i]);
}

static void watch(struct beside *b, const char *inside, const char *kept)
{
	strv_add(&b->inside, inside);
	strv_add(&b->kept, kept);
	list_visible(inside, kept, &b->present);
}

/* Programs keep their own files in the home's hidden directories, and Go keeps its in ~/go. */
static int plan_in_home(struct launch *plan, struct beside *b, const char *project, struct err *e)
{
	const char *source = home_source(plan);
	AUTO_FREE char *dir = xstrdup(plan->home);

	for (;;) {
		AUTO_FREE char *kept = xasprintf("%s%s", source, dir + strlen(plan->home));
		char *next = step_towards(dir, project);
		const char *below = next + strlen(plan->home);

		watch(b, dir, kept);
		free(dir);
		dir = next;
		if (strcmp(dir, project) == 0)
			return 0;
		if (!text_starts(below, "/.") && strcmp(below, "/go") != 0)
			return cover(plan, dir, e);
	}
}

/* Programs that heed TMPDIR are sent elsewhere, so that little but work is left in it. */
static int keep_temporary(struct session *s, struct beside *b, const char *dir, struct err *e)
{
	AUTO_FREE char *path = xasprintf("%s/beside", s->path);

	if ((mkdir(path, 0700) < 0 && errno != EEXIST) || chmod(path, 01777) < 0 ||
	    !(b->temporary = realpath(path, NULL)))
		return err_set(e, errno, "make %s", path);
	watch(b, dir, b->temporary);
	launch_mount(&s->plan, MOUNT_RW, ROLE_SESSION, b->temporary, dir);
	if (strcmp(dir, "/tmp") == 0 && !strv_getenv(&s->plan.env, "TMPDIR"))
		strv_setenv(&s->plan.env, "TMPDIR", "/var/tmp");
	return 0;
}

/* An image is writable, and what is written to it is dropped. Its own files must stay in sight. */
static int plan_in_image(struct launch *plan, const char *project, struct err *e)
{
	AUTO_FD int image = open(plan->image, O_PATH | O_DIRECTORY | O_CLOEXEC);
	AUTO_FREE char *parent = paths_parent(project);
	AUTO_FD int dir = dir_open_beneath(image, parent + 1);
	AUTO_STRV struct strv names = { 0 };

	if (dir < 0 ? errno != ENOENT : dir_list(dir, &names) < 0 || names.count)
		return 0;
	return cover(plan, parent, e);
}

int beside_plan(struct session *s, struct beside *b, struct err *e)
{
	struct launch *plan = &s->plan;
	AUTO_FREE char *project = project_of(plan);
	const struct mount *holder = holder_of(plan, project);

	if (!holder)
		return plan->image ? plan_in_image(plan, project, e) : 0;
	if (strcmp(holder->target, plan->home) == 0 && home_source(plan))
		return plan_in_home(plan, b, project, e);
	if (holder->kind != MOUNT_TMPFS)
		return 0;

	AUTO_FREE char *dir = xstrdup(holder->target), *first = step_towards(dir, project);

	return strcmp(first, project) ? cover(plan, first, e) : keep_temporary(s, b, dir, e);
}

static bool leads_to_mount(const struct launch *plan, const char *path)
{
	for (size_t i = 0; i < plan->mount_count; i++)
		if (paths_within(plan->mounts[i].target, path))
			return true;
	return false;
}

static void report_one(struct session *s, const char *path, const char *kept, json_t *list)
{
	AUTO_FREE char *sentence = xasprintf(
		"%s was made beside the workspace, so it is not among your files; it is kept at %s",
		path, kept);
	AUTO_FREE char *shown = text_escaped(sentence);

	json_array_append_new(list,
			      json_pack("{so so}", "path", js_text(path), "kept", js_text(kept)));
	session_notice(s, "%s", shown);
}

void beside_report(struct session *s, const struct beside *b, json_t *summary)
{
	AUTO_JSON json_t *list = json_array();
	struct err ignored;

	for (size_t i = 0; i < b->inside.count; i++) {
		AUTO_STRV struct strv now = { 0 };
		size_t count = 0;

		list_visible(b->inside.items[i], b->kept.items[i], &now);
		for (size_t k = 0; k < now.count && count <= REPORTED_MAX; k++) {
			const char *path = now.items[k];
			AUTO_FREE char *kept =
				xasprintf("%s/%s", b->kept.items[i], paths_last(path));

			if (strv_has(&b->present, path) || leads_to_mount(&s->plan, path))
				continue;
			if (count++ < REPORTED_MAX)
				report_one(s, path, kept, list);
			else
				session_notice(s, "there is more in %s", b->kept.items[i]);
		}
	}
	if (json_array_size(list))
		json_object_set(summary, "beside", list);
	else if (b->temporary && !b->present.count)
		file_remove_tree(AT_FDCWD, b->temporary, &ignored);
}

void beside_free(struct beside *b)
{
	strv_free(&b->inside);
	strv_free(&b->kept);
	strv_free(&b->present);
	free(b->temporary);
}

/* Whether a path is hidden, and whether it may be shown. No link of an agent's is followed. */
#include <errno.h>
#include <fcntl.h>
#include <mntent.h>
#include <string.h>
#include <sys/stat.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/policy/mask.h"
#include "session/supervisor/modules/guard/guarded.h"
#include "session/supervisor/modules/refusals/private.h"

/* The kernel's and the daemons' own, and those where looking a name up asks the network. */
static const char *const never[] = { "/proc", "/sys", "/dev",  "/run",
				     "/afs",  "/net", "/boot", "/var/run" };
/* An image stands for these, so the host's would not fit it. */
static const char *const imaged[] = { "/usr",   "/etc",     "/bin",       "/sbin",   "/lib",
				      "/lib64", "/var/lib", "/var/cache", "/var/log" };
static const char *const system_credentials[] = { "/var/lib/kubelet", "/var/lib/docker",
						  "/var/lib/containers", "/var/backups" };

static bool within_any(const char *path, const char *const dirs[], size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (paths_within(path, dirs[i]))
			return true;
	return false;
}

static char *real_or_same(const char *path)
{
	char *real = realpath(path, NULL);

	return real ? real : xstrdup(path);
}

void path_view_open(struct session *s, struct mount_plan *v)
{
	struct err ignored;
	AUTO_FREE char *homes = paths_of(PATHS_STATE, "homes", &ignored);

	*v = (struct mount_plan){ .session = s, .plan = &s->plan, .home = s->plan.home };
	v->homes = real_or_same(homes ? homes : "/");
	launch_writable(&s->plan, &v->writable);
	mount_plan_find_credentials(v);
	for (int kind = 0; kind < PATHS_KINDS; kind++) {
		AUTO_FREE char *dir = paths_of((enum paths_kind)kind, NULL, &ignored);
		AUTO_FREE char *real = real_or_same(dir ? dir : "/");

		strv_add(&v->own, real);
	}
}

/* The supervisor cannot do without the mounts that hold the workspace and its own files. */
void path_view_avoid_remote(struct mount_plan *v)
{
	static const char types[] = " nfs nfs4 cifs smb3 9p ceph afs lustre autofs fuse ";
	FILE *table = setmntent("/proc/self/mounts", "re");

	if (!table)
		return;
	for (const struct mntent *m; (m = getmntent(table));) {
		AUTO_FREE char *type =
			xasprintf(" %.*s ", (int)strcspn(m->mnt_type, "."), m->mnt_type);

		if (strstr(types, type) && !paths_within(v->plan->workspace, m->mnt_dir) &&
		    !paths_within(v->homes, m->mnt_dir))
			strv_add(&v->remote, m->mnt_dir);
	}
	endmntent(table);
}

void path_view_close(struct mount_plan *v)
{
	free(v->homes);
	strv_free(&v->writable);
	strv_free(&v->own);
	strv_free(&v->credentials);
	strv_free(&v->remote);
}

bool path_may_be_hidden(const struct launch *plan, const char *path)
{
	const struct mount *over = launch_mount_over(plan, path);

	if (within_any(path, never, COUNT(never)))
		return false;
	if (!over)
		return !plan->image || !within_any(path, imaged, COUNT(imaged));
	if (!strcmp(over->target, path) || over->kind == MOUNT_LINK)
		return false;
	return over->kind == MOUNT_TMPFS || over->role == ROLE_SESSION ||
	       (!strcmp(over->target, plan->home) && home_source(plan));
}

/* An earlier session's mount points stay in the private home, empty. A link counts as there. */
static bool is_below(const char *source, const char *below, bool empty_counts)
{
	AUTO_FD int top = open(source, O_PATH | O_DIRECTORY | O_CLOEXEC);
	AUTO_FREE char *dotted = xasprintf(".%s", below), *parent = paths_parent(dotted);
	AUTO_FD int dir = dir_open_beneath(top, parent);
	AUTO_STRV struct strv names = { 0 };
	struct stat st;

	if (dir < 0 || fstatat(dir, paths_last(below), &st, AT_SYMLINK_NOFOLLOW) < 0)
		return errno != ENOENT;
	if (empty_counts || !S_ISDIR(st.st_mode))
		return empty_counts || st.st_size > 0;
	AUTO_FD int inner = dir_open_beneath(dir, paths_last(below));

	return inner < 0 || dir_list(inner, &names) < 0 || names.count;
}

bool path_is_inside(const struct session *s, const char *path)
{
	const struct launch *plan = &s->plan;
	const struct mount *over = launch_mount_over(plan, path);

	for (size_t i = 0; i < plan->mount_count; i++)
		if (paths_within(plan->mounts[i].target, path))
			return true;
	if (over && over->source) {
		const char *below = path + strlen(over->target);

		return is_below(over->source, below,
				over->role != ROLE_HOME || text_starts(below, "/."));
	}
	if (!over && plan->image && is_below(plan->image, path, true))
		return true;
	return s->box && sandbox_has(s->box, path);
}

static bool has_login(const char *config)
{
	for (const char *at = config; (at = strstr(at, "http")); at++) {
		const char *host = at + strcspn(at, "/\n");

		if (text_starts(host, "//") && host[2 + strcspn(host + 2, "@/\n")] == '@')
			return true;
	}
	return strcasestr(config, "extraheader");
}

/* It searches and does not parse, since another project's agent may have written the file. */
static bool is_secret_file(const char *path)
{
	unsigned formats = mask_formats_by_name(path);

	if (formats && formats != MASK_GIT)
		return true;
	AUTO_FD int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	AUTO_FREE char *text = xcalloc(1, MASK_SNIFF_MAX + 1);
	ssize_t size = fd < 0 ? -1 : read(fd, text, MASK_SNIFF_MAX);

	return size > 0 && (formats ? has_login(text) : mask_may_have_key(text, (size_t)size));
}

/* Whether a mount at `path` would cover one that it cannot stand in for, or lead around a guard. */
static bool holds_mount(const struct launch *plan, const char *path)
{
	for (const struct mount *m = plan->mounts; m < plan->mounts + plan->mount_count; m++) {
		bool plain =
			m->kind == MOUNT_RO &&
			(m->role == ROLE_USER || (m->server < 0 && !strcmp(m->source, m->target)));

		if (paths_within(m->target, path) && !plain && m->kind != MOUNT_HIDE)
			return true;
	}
	return false;
}

/* The setting that hides the path or masks a file in it, or NULL. */
static const struct setting *withheld_by(const struct settings *settings, const char *real)
{
	for (const struct setting *it = NULL; (it = settings_next(settings, NULL, it));) {
		bool hides = !strcmp(it->key, "sandbox.hide");
		AUTO_FREE char *named =
			hides || !strcmp(it->key, "dotenv.file") ? realpath(it->value, NULL) : NULL;

		if (named && (hides ? paths_within(real, named) : paths_within(named, real)))
			return it;
	}
	return NULL;
}

static int check_place(const struct mount_plan *v, const char *path, const char *real,
		       struct err *e)
{
	const struct setting *by = withheld_by(v->session->settings, real);
	struct stat st;

	if (mount_plan_owns(v, real))
		return err_set(e, 0, "%s is among bellglass's own files, which no agent may see",
			       real);
	if (by)
		return err_set(e, 0, "%s is withheld by %s", real, by->origin);
	if (holds_mount(v->plan, path) || holds_mount(v->plan, real))
		return err_set(e, 0, "%s holds part of the sandbox; name something narrower", path);
	if (!path_may_be_hidden(v->plan, path) || !path_may_be_hidden(v->plan, real))
		return err_set(e, 0, "the sandbox has its own %s already", real);
	if (stat(real, &st) < 0 || access(real, R_OK) < 0)
		return err_set(e, errno, "%s", real);
	if (!S_ISDIR(st.st_mode) && !S_ISREG(st.st_mode))
		return err_set(e, 0, "%s is neither a file nor a directory; start with --ro", real);
	return 0;
}

static bool has_credentials(const struct mount_plan *v, const char *real)
{
	for (size_t i = 0; i < COUNT(system_credentials); i++)
		if (paths_within(real, system_credentials[i]) ||
		    paths_within(system_credentials[i], real))
			return true;
	return mount_plan_credential(v, real) || is_secret_file(real);
}

enum path_verdict path_judge(const struct mount_plan *v, const char *path, char **real,
			     struct err *e)
{
	AUTO_FREE char *found = mount_plan_resolve(v, path, e);

	if (!found)
		return e->code == EREMOTE ? PATH_REMOTE : PATH_UNFIT;
	if (check_place(v, path, found, e) < 0)
		return PATH_UNFIT;
	if (has_credentials(v, found)) {
		err_set(e, 0, "%s may hold credentials, so only --ro at the start shows it", found);
		return PATH_CREDENTIALS;
	}
	*real = mem_take(&found);
	return PATH_FIT;
}

char *path_widen(const struct mount_plan *v, const char *path)
{
	AUTO_FREE char *dir = xstrdup(path);
	struct err ignored;
	struct stat st;

	for (char *slash; (slash = strrchr(dir, '/')); *slash = '\0') {
		AUTO_FREE char *git = xasprintf("%s/.git", dir), *real = NULL;

		if (lstat(git, &st) == 0)
			return xstrdup(path_judge(v, dir, &real, &ignored) == PATH_FIT ? dir
										       : path);
	}
	return xstrdup(path);
}

char *path_warning(const struct mount_plan *v, const char *real)
{
	if (!guarded_wanted(v->session))
		return xstrdup("this session has no guard, so no secret there would be masked");
	if (paths_within(real, v->home) && text_starts(real + strlen(v->home), "/."))
		return xstrdup("a program's own files often hold its logins");
	return NULL;
}

char *path_flag(const char *path)
{
	struct buf flag = { 0 };

	buf_puts(&flag, "--ro ");
	text_quote(&flag, path);
	return buf_take(&flag);
}

/* The image that a session runs in. */
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "backends/image/image.h"
#include "base/dir.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/supervisor/modules/mounts/mount_plan.h"

enum { ACCOUNTS_MAX = 4 << 20 };

static void show_progress(void *s, const char *what, int64_t done, int64_t total)
{
	session_progress(s, what, done, total);
}

static int check_path(const struct mount_plan *v, const char *source, struct err *e)
{
	size_t length = image_path_length(source);
	AUTO_FREE char *path = xstrndup(source, length ? length : strlen(source));
	AUTO_FREE char *real = mount_plan_resolve(v, path, e);

	if (!real)
		return err_wrap(e, "image");
	for (size_t i = 0; i < v->own.count; i++)
		if (paths_within(v->own.items[i], real) || paths_within(real, v->own.items[i]) ||
		    paths_within(v->home, real))
			return err_set(e, 0, "%s cannot be an image: it would show your own files",
				       real);
	return 0;
}

/* Gives the layer a directory, unless that would cover a link or a file of the image's. */
static bool seed_folder(int image, int lower, const char *path)
{
	AUTO_FD int theirs = dir_open_beneath(image, path);

	return (theirs >= 0 || errno == ENOENT) && mkdirat(lower, path, 0755) == 0 &&
	       fchmodat(lower, path, 0755, 0) == 0;
}

/* The image's own file, with `root` in place of its line for root. */
static int seed_accounts(int image, int lower, const char *path, const char *root, struct err *e)
{
	AUTO_BUF struct buf theirs = { 0 }, ours = { 0 };
	AUTO_STRV struct strv lines = { 0 };

	file_read_beneath(image, path, ACCOUNTS_MAX, &theirs, &(struct err){ 0 });
	strv_split(&lines, buf_text(&theirs), "\n");
	buf_printf(&ours, "%s\n", root);
	for (size_t i = 0; i < lines.count; i++)
		if (!text_starts(lines.items[i], "root:"))
			buf_printf(&ours, "%s\n", lines.items[i]);
	if (file_replace(lower, path, ours.data, ours.len, false, e) < 0)
		return -1;
	return fchmodat(lower, path, 0644, 0) < 0 ? err_set(e, errno, "write %s", path) : 0;
}

/* Packages replace these files, which they could not do if the files were mounted. */
static int seed_layer(const struct mount_plan *v, struct err *e)
{
	AUTO_FREE char *path = xasprintf("%s/lower", v->plan->layer->path);
	AUTO_FREE char *root =
		xasprintf("root:x:0:0:root:%s:/bin/sh", strpbrk(v->home, ":\n") ? "/" : v->home);
	AUTO_FD int image = open(v->plan->image, O_PATH | O_DIRECTORY | O_CLOEXEC);
	AUTO_FD int lower = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	/* Only a new layer lacks /etc, so no agent has shaped the paths below. */
	if (!seed_folder(image, lower, "etc"))
		return 0;
	if (seed_folder(image, lower, "etc/ssl") && seed_folder(image, lower, "etc/ssl/certs") &&
	    symlinkat("/run/bellglass/ca/bundle.pem", lower, "etc/ssl/certs/ca-certificates.crt") <
		    0)
		return err_set(e, errno, "write %s", path);
	if (seed_accounts(image, lower, "etc/passwd", root, e) < 0)
		return -1;
	return seed_accounts(image, lower, "etc/group", "root:x:0:", e);
}

/* A guest has its own overlay, and nothing is ever merged into lower/. */
static void show_layer(struct launch *plan)
{
	const struct kept_layer *layer = plan->layer;
	AUTO_FREE char *lower = xasprintf("%s/lower", layer->path);
	AUTO_FREE char *upper = xasprintf("%s/upper", layer->path);

	flock(layer->readers, LOCK_SH);
	launch_mount(plan, MOUNT_RO, ROLE_SESSION, lower, VM_LAYER "/lower");
	launch_mount(plan, layer->writer < 0 ? MOUNT_RO : MOUNT_RW, ROLE_SESSION, upper,
		     VM_LAYER "/upper");
}

static int keep_layer(struct mount_plan *v, struct image *image, struct err *e)
{
	struct session *s = v->session;
	AUTO_FREE char *id = image->id ? xstrdup(image->id) : project_name_for(image->root);
	AUTO_FREE char *name = xasprintf("%s-%s", backend_name(s->row), id);

	if (!backend_keeps_layer(s->row) || !settings_bool(s->settings, "sandbox.keep-layer"))
		return 0;
	if (kept_layer_open(s->project, name, &image->layer, e) < 0)
		return -1;
	if (!image->layer.path) {
		session_notice(s, "what is installed in this session will not be kept, because the "
				  "state directory's filesystem cannot hold a layer");
		return 0;
	}
	v->plan->layer = &image->layer;
	if (image->layer.writer < 0)
		session_notice(s, "another session is writing this project's layer, so what is "
				  "installed in this one will not be kept");
	if (image->layer.alone && seed_layer(v, e) < 0)
		return -1;
	if (backend_boots(s->row))
		show_layer(v->plan);
	return 0;
}

/* To the plan, an image that only another machine has is one with nothing in it. */
static int plan_unseen(struct launch *plan, struct err *e)
{
	plan->image = xasprintf("%s/image", plan->scratch);
	return file_make_dirs(AT_FDCWD, plan->image, 0755, e);
}

int rootfs_plan(struct mount_plan *v, struct image *image, struct err *e)
{
	const char *given = settings_text(v->session->settings, "sandbox.image");
	AUTO_FREE char *source = given ? image_source(given, v->plan->workspace, false) : NULL;
	const struct image_request request = { source, NULL, &v->writable, show_progress,
					       v->session };

	if (backend_elsewhere(v->session->row))
		return plan_unseen(v->plan, e);
	if (!source)
		return 0;
	if ((*source == '/' && check_path(v, source, e) < 0) || image_open(&request, image, e) < 0)
		return -1;
	v->plan->image = xstrdup(image->root);
	v->plan->image_id = image->id ? xstrdup(image->id) : NULL;
	return keep_layer(v, image, e);
}

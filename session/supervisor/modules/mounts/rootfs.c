/* The image that a session runs in. */
#include <string.h>
#include <unistd.h>

#include "backends/image/image.h"
#include "base/mem.h"
#include "base/paths.h"
#include "session/supervisor/modules/mounts/mount_plan.h"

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

int rootfs_plan(struct mount_plan *v, struct image *image, struct err *e)
{
	const char *given = settings_text(v->session->settings, "sandbox.image");
	AUTO_FREE char *source = given ? image_source(given, v->plan->workspace, false) : NULL;
	const struct image_request request = { source, NULL, &v->writable, show_progress,
					       v->session };

	if (!source)
		return 0;
	if ((*source == '/' && check_path(v, source, e) < 0) || image_open(&request, image, e) < 0)
		return -1;
	v->plan->image = xstrdup(image->root);
	v->plan->image_id = image->id ? xstrdup(image->id) : NULL;
	return 0;
}

#include "session/guard/masks/masks.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <time.h>

#include "base/fd.h"
#include "base/mem.h"
#include "session/guard/masks/private.h"

struct masks *masks_new(const struct guard_context *c, struct masks_setup *setup, struct err *e)
{
	AUTO_FD int key = fd_take(&setup->key.fd);
	AUTO_FREE struct masks *m = xcalloc(1, sizeof *m);

	*m = (struct masks){ .context = c,
			     .config = setup->config,
			     .policy = mask_config_policy(&setup->config),
			     .key = secret_read(key, "the project's key", SECRET_MAX, e),
			     .is_git_dir = setup->git_dir,
			     .started = time(NULL) };
	if (!m->key || marks_open(&m->marks, setup->marks, O_RDWR, m->key, e) < 0 ||
	    values_open(&m->values, setup->kept, m->key, e) < 0)
		return NULL;
	for (size_t i = 0; i < setup->revealed.count; i++)
		dict_add(&m->revealed, setup->revealed.items[i]);
	return mem_take(&m);
}

void masks_reveal(struct masks *m, const struct message *call)
{
	const struct guard_context *c = m->context;

	context_finish_walk(c);
	dict_add(&m->revealed, ((struct masks_reveal *)call->body)->id);
	DICT_FOREACH (file, &m->reported)
		c->hooks.stale(c->hooks.arg, file->key);
	channel_reply(c->channel, call->call, MESSAGE(done, 0));
}

static void meet_file(struct masks *m, const char *path)
{
	AUTO_MASKED struct masked f = { 0 };
	struct file_ref file;
	AUTO_FD int fd = masks_find(m, path, &file);

	(void)fd;
	if (masked_load(m, &file, &f) == 0)
		masked_remember(m, &f, 0);
}

void masks_meet(struct masks *m, const char *path, unsigned char type)
{
	if (type == DT_DIR)
		return;

	unsigned named = masks_named(m, path);

	if (!named && !marks_get(&m->marks, MARK_PATH, path, strlen(path)))
		return;

	/* A regular file needs no following, unless it has just taken the place of a link. */
	AUTO_FREE char *target =
		type == DT_REG && !dict_get(&m->links, path) ? NULL : masks_follow(m, path, named);

	meet_file(m, path);
	if (target)
		meet_file(m, target);
}

void masks_opening(struct masks *m, const struct file_ref *file)
{
	unsigned formats = masks_named(m, file->path);

	if (formats)
		masks_mark_identity(m, file, formats);
}

/*
 * The file may be the target of a link, or a copy, of a secret file that the first walk has yet to
 * reach. Few ordinary files look as if they were, so few reads wait.
 */
static bool needs_walk(const struct masks *m, const struct masked *f)
{
	AUTO_MASK_FOUND struct mask_found found = { 0 };

	if (f->formats || f->cut || m->context->walk->done || memchr(f->bytes, 0, f->size))
		return false;

	unsigned shape = mask_format_by_shape(f->bytes, f->size);

	mask_find(shape ? shape : MASK_SETTINGS, f->bytes, f->size, &m->policy, &found);
	return mask_best_evidence(&found) >= (shape == MASK_ENV ? MASK_GUESSED
					      : shape           ? MASK_NAMED
								: MASK_CERTAIN);
}

static void show(struct masks *m, struct masked *f)
{
	masked_judge(m, f);
	if (needs_walk(m, f)) {
		context_finish_walk(m->context);
		masked_judge(m, f);
	}
	if (!f->formats)
		return;
	masked_remember(m, f, 0);
	masked_hide(f);
	if (f->hidden && !f->cut && !f->fleeting) {
		masked_mark_stand_ins(m, f);
		marks_add(&m->marks, MARK_SHOWN_SIZE, &f->size, sizeof f->size, 0);
		marks_add(&m->marks, MARK_SHOWN, f->bytes, f->size, 0);
	}
}

static ssize_t read_whole(struct masks *m, const struct file_ref *file, size_t reach, void *bytes,
			  size_t size, off_t offset)
{
	AUTO_MASKED struct masked f = { .file = file };

	if ((errno = masked_read(file->fd, reach, &f)))
		return -1;
	show(m, &f);
	if (f.cut) {
		ssize_t got = pread(file->fd, bytes, size, offset);

		if (got > 0 && f.hidden)
			mask_write_filler(bytes, (size_t)got, offset);
		return got;
	}
	if (offset >= (off_t)f.size)
		return 0;
	size = f.size - (size_t)offset < size ? f.size - (size_t)offset : size;
	memcpy(bytes, f.bytes + offset, size);
	return (ssize_t)size;
}

ssize_t masks_read(struct masks *m, const struct file_ref *file, void *bytes, size_t size,
		   off_t offset)
{
	marks_refresh(&m->marks);

	size_t reach = masks_reach(m, file);
	bool small = file->st.st_size <= (off_t)reach;

	if (reach == MASK_SIZE_MAX ||
	    (reach && small && (offset || (off_t)size < file->st.st_size)))
		return read_whole(m, file, reach, bytes, size, offset);

	/* What was read decides, and not the stat: the host may have saved the file since. */
	ssize_t got = pread(file->fd, bytes, size, offset);

	if (!reach || got <= 0 || offset + got > (off_t)reach || (!small && (size_t)got == size))
		return got;
	if (offset || ((size_t)got == size && got != file->st.st_size))
		return read_whole(m, file, reach, bytes, size, offset);

	AUTO_MASKED struct masked f = { file, bytes, (size_t)got, .borrowed = true };

	show(m, &f);
	return got;
}

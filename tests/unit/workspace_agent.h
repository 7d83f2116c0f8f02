/* An agent for the rig: it makes each change as a transport would, around the log's writer. */
#pragma once

#include "secrets/local_key.h"
#include "tests/unit/workspace_rig.h"

struct agent {
	struct log_writer writer;
	struct secret *key;
	bool dies; /* After its next change, before it can note that. */
};

static inline bool agent_no_secrets(UNUSED void *arg, UNUSED const struct file_ref *file)
{
	return false;
}

/* As when the file server is started again. */
static inline void agent_restart(struct agent *a)
{
	int root = a->writer.root, dir = a->writer.dir;

	log_writer_free(&a->writer);
	a->writer = (struct log_writer){
		.root = root, .dir = dir, .key = a->key, .is_secret = agent_no_secrets
	};
	a->dies = false;
}

/* Gives the rig's session a log, with checkpoint 0 still to come. */
static inline void agent_make(struct agent *a, struct rig *r)
{
	rig_shell("mkdir -p ../" LOG_DIRECTORY "; : > ../" LOG_DIRECTORY "/" LOG_FIRST_PENDING);
	r->setup.logged = true;
	*a = (struct agent){ .key = local_key_load(&(struct err){ 0 }) };
	a->writer.root = open(".", O_PATH | O_CLOEXEC);
	a->writer.dir = open("../" LOG_DIRECTORY, O_RDONLY | O_CLOEXEC);
	agent_restart(a);
}

static inline void agent_free(struct agent *a)
{
	log_writer_free(&a->writer);
	fd_drop(&a->writer.root);
	fd_drop(&a->writer.dir);
	secret_free(a->key);
}

static inline int agent_carry_out(const struct file_change *c)
{
	const char *path = *c->at.path ? c->at.path : ".";

	switch (c->kind) {
	case CHANGE_CREATE:
		return mknod(path, S_IFREG | 0644, 0);
	case CHANGE_WRITE:
		return pwrite(c->at.fd, c->bytes, (size_t)c->size, c->offset) < 0 ? -1 : 0;
	case CHANGE_RESIZE:
		return ftruncate(c->at.fd, c->size);
	case CHANGE_MODE:
		return chmod(path, c->mode);
	case CHANGE_METADATA:
		return utimensat(AT_FDCWD, path,
				 (struct timespec[]){ { c->size, 0 }, { c->size, 0 } }, 0);
	case CHANGE_MKDIR:
		return mkdir(path, 0755);
	case CHANGE_SYMLINK:
		return symlink(c->bytes, path);
	case CHANGE_LINK:
		return link(c->from.path, path);
	case CHANGE_RENAME:
		return rename(c->from.path, path);
	case CHANGE_EXCHANGE:
		return renameat2(AT_FDCWD, c->from.path, AT_FDCWD, path, RENAME_EXCHANGE);
	default:
		return remove(path);
	}
}

/* Returns -1 if the change fails, as it may in a read-only directory. */
static inline int agent_do(struct agent *a, struct file_change c)
{
	bool writes = c.kind == CHANGE_WRITE || c.kind == CHANGE_RESIZE;
	AUTO_FD int fd = writes ? open(c.at.path, O_WRONLY | O_NOFOLLOW | O_CLOEXEC) : -1;

	c.at.fd = fd;
	c.from.fd = -1;
	status_read(a->writer.root, c.at.path, &c.at.st);
	if ((writes && fd < 0) ||
	    (c.from.path &&
	     (status_read(a->writer.root, c.from.path, &c.from.st) < 0 || !c.from.st.st_mode)))
		return -1;
	assert_int_equal(log_begin(&a->writer, &c, false), 0);
	int result = agent_carry_out(&c), error = result < 0 ? errno : 0;

	if (a->dies)
		agent_restart(a);
	else
		log_end(&a->writer, &c, error);
	return result;
}

static inline int agent_act(struct agent *a, enum change_kind kind, const char *path)
{
	return agent_do(a, (struct file_change){ kind, .at.path = path });
}

static inline int agent_move(struct agent *a, enum change_kind kind, const char *from,
			     const char *to)
{
	return agent_do(a, (struct file_change){ kind, .at.path = to, .from.path = from });
}

static inline int agent_put(struct agent *a, const char *path, off_t offset, const void *bytes,
			    size_t size)
{
	return agent_do(a, (struct file_change){ CHANGE_WRITE, .at.path = path, .offset = offset,
						 .bytes = bytes, .size = (off_t)size });
}

/* As the shell's > does. */
static inline void agent_write(struct agent *a, const char *path, const char *text)
{
	agent_act(a, access(path, F_OK) < 0 ? CHANGE_CREATE : CHANGE_RESIZE, path);
	assert_int_equal(agent_put(a, path, 0, text, strlen(text)), 0);
}

/* A file's time moves in ticks, and a person's edit comes later than that. */
static inline void agent_rest(void)
{
	for (int64_t now = log_now(); stamp_now() <= now;)
		usleep(200);
}

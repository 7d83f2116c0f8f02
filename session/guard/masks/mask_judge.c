/* Which formats a file has, by its name, its past or its content, and which values are hidden. */
#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>

#include "base/fd.h"
#include "base/fd_path.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/guard/masks/private.h"

enum { READ_TRIES = 16 };

bool masks_skip(const struct masks *m, const char *path)
{
	/* A file with no name is left alone only if every file is. */
	return mask_config_skips(&m->config, path ? path : "");
}

unsigned masks_named(const struct masks *m, const char *path)
{
	if (!path)
		return 0;

	unsigned formats = mask_config_formats(&m->config, path);

	if (m->is_git_dir && strstr(path, "config")) {
		AUTO_FREE char *whole = xasprintf(".git/%s", path);

		formats |= mask_formats_by_name(whole);
	}
	formats |= (unsigned)dict_number(&m->linked, path);
	return formats && !masks_skip(m, path) ? formats : 0;
}

/* Through a descriptor of its own, if the transport gave none. */
static int find_unless_open(const struct masks *m, const struct file_ref *file)
{
	struct file_ref found;

	return file->fd < 0 && file->path ? masks_find(m, file->path, &found) : -1;
}

static unsigned by_identity(const struct masks *m, const struct file_ref *file)
{
	if (!S_ISREG(file->st.st_mode) || !marks_have_inode(&m->marks, file->st.st_ino))
		return 0;

	AUTO_FD int own = find_unless_open(m, file);

	return marks_of_file(&m->marks, NULL, own < 0 ? file->fd : own, file->st.st_ino);
}

static unsigned by_path(const struct masks *m, const char *path)
{
	return marks_of_file(&m->marks, path, -1, 0);
}

void masks_mark_identity(struct masks *m, const struct file_ref *file, unsigned bits)
{
	if (!S_ISREG(file->st.st_mode))
		return;

	AUTO_FD int own = find_unless_open(m, file);

	marks_add_identity(&m->marks, own < 0 ? file->fd : own, bits);
}

unsigned masks_remembered(const struct masks *m, const struct file_ref *file)
{
	return by_identity(m, file) | by_path(m, file->path);
}

static size_t sniff_limit(const struct masks *m, const char *path)
{
	return m->is_git_dir && path && text_starts(path, "objects/") ? 0 : mask_sniff_limit(path);
}

size_t masks_reach(const struct masks *m, const struct file_ref *file)
{
	if (masks_skip(m, file->path))
		return 0;
	if (masks_named(m, file->path) || by_identity(m, file) ||
	    (file->st.st_size <= MASK_SIZE_MAX && by_path(m, file->path)))
		return MASK_SIZE_MAX;
	return sniff_limit(m, file->path);
}

void masks_digest(const struct masks *m, const char *bytes, const struct mask_found *found,
		  size_t value, unsigned char out[LOCAL_KEY_HASH_SIZE])
{
	const struct mask_value *v = &found->values[value];
	AUTO_FREE char *joined = xcalloc(v->to - v->from + v->span_count, 1);
	size_t size = 0;

	/* The same in UTF-16, and with any line ending. */
	for (size_t p = v->first_span; p < v->first_span + v->span_count; p++) {
		for (size_t i = found->spans[p].from; i < found->spans[p].to; i++)
			if (bytes[i] || v->kind == MASK_BINARY)
				joined[size++] = bytes[i];
		joined[size++] = '\n';
	}
	local_key_hash(m->key, "value", joined, size, out);
	explicit_bzero(joined, size);
}

static size_t place_of(enum mark_kind kind, const struct mask_value *v, const unsigned char *digest,
		       char *out)
{
	memcpy(out, digest, LOCAL_KEY_HASH_SIZE);

	char *end = stpcpy(out + LOCAL_KEY_HASH_SIZE, v->host) + 1;

	return (size_t)((kind == MARK_HOST ? end : stpcpy(end, v->name)) - out);
}

enum { PAIRING_MAX = LOCAL_KEY_HASH_SIZE + 2 * (MASK_NAME_MAX + 1) };

unsigned masks_pairing(struct masks *m, enum mark_kind kind, const struct mask_value *v,
		       const unsigned char *digest, unsigned add)
{
	char pairing[PAIRING_MAX];
	size_t size = place_of(kind, v, digest, pairing);

	if (add)
		marks_add(&m->marks, kind, pairing, size, add);
	return marks_get(&m->marks, kind, pairing, size);
}

void masked_scan(const struct masks *m, struct masked *f, unsigned formats)
{
	f->formats = formats;
	f->hidden = 0;
	mask_find(formats, f->bytes, f->size, &m->policy, &f->found);
	free(f->states);
	f->states = f->found.count ? xcalloc(f->found.count, sizeof *f->states) : NULL;
	for (size_t i = 0; i < f->found.count; i++) {
		struct value_state *state = &f->states[i];
		char id[2 * MASK_ID_SIZE + 1];

		masks_digest(m, f->bytes, &f->found, i, state->digest);
		sodium_bin2hex(id, sizeof id, state->digest, MASK_ID_SIZE);
		state->own = marks_get(&m->marks, MARK_OWN, state->digest, sizeof state->digest);
		state->hidden = !state->own && !dict_get(&m->revealed, id);
		f->hidden += state->hidden;
	}
}

/* `placed`: under the name that it has elsewhere, since a word like "postgres" proves nothing. */
static bool has_known(const struct masks *m, const struct masked *f, bool placed)
{
	for (size_t i = 0; i < f->found.count; i++) {
		const unsigned char *digest = f->states[i].digest;
		char pairing[PAIRING_MAX];
		size_t size = place_of(MARK_PAIRING, &f->found.values[i], digest, pairing);

		if (placed ? f->found.values[i].name[0] &&
				     marks_get(&m->marks, MARK_PAIRING, pairing, size)
			   : marks_get(&m->marks, MARK_KNOWN, digest, LOCAL_KEY_HASH_SIZE) != 0)
			return true;
	}
	return false;
}

int masked_evidence(const struct masked *f)
{
	int best = -1;

	for (size_t i = 0; i < f->found.count; i++)
		if (!f->states[i].own && (int)f->found.values[i].evidence > best)
			best = (int)f->found.values[i].evidence;
	return best;
}

/* A file or a path may since have been put to another use, which its content shows. */
static unsigned formats_from_past(const struct masks *m, struct masked *f, unsigned named)
{
	unsigned same = by_identity(m, f->file), here = f->cut ? 0 : by_path(m, f->file->path);
	unsigned formats = named;

	if (same & ~formats) {
		masked_scan(m, f, same);
		if (f->file->st.st_nlink != 1 || has_known(m, f, false) ||
		    (!named && (masked_evidence(f) >= MASK_NAMED ||
				(same & mask_format_by_shape(f->bytes, f->size)))))
			formats |= same;
	}
	if (here & ~formats) {
		masked_scan(m, f, here);
		if (has_known(m, f, false))
			formats |= here;
	}
	return formats;
}

/* A git directory can have any name, such as .bare. */
static bool names_git_config(const char *path)
{
	const char *name = path ? paths_last(path) : "";

	return strcmp(name, "config") == 0 || strcmp(name, "config.lock") == 0;
}

static unsigned formats_from_shape(const struct masks *m, struct masked *f)
{
	const char *path = f->file->path;
	unsigned shape = mask_format_by_shape(f->bytes, f->size);

	if (!shape)
		return 0;
	masked_scan(m, f, shape);
	/* An example shares its dummies with the real file, but a token there may well be real. */
	if (path && mask_is_example(path))
		return masked_evidence(f) == MASK_CERTAIN ? shape : 0;
	if (has_known(m, f, true) || (shape != MASK_SETTINGS && masked_evidence(f) == MASK_CERTAIN))
		return shape;
	if (shape == MASK_GIT && f->found.count && names_git_config(path))
		return shape;
	f->fleeting = f->found.count && (!path || mask_is_temporary(path));
	return f->fleeting ? shape : 0;
}

void masked_judge(const struct masks *m, struct masked *f)
{
	bool skipped = masks_skip(m, f->file->path);
	unsigned named = masks_named(m, f->file->path);
	unsigned formats = skipped ? 0 : formats_from_past(m, f, named);

	f->fleeting = false;
	if (!formats && !skipped && !f->cut && f->size <= sniff_limit(m, f->file->path)) {
		formats = formats_from_shape(m, f);
		if (!formats && mask_may_have_key(f->bytes, f->size))
			formats = MASK_KEYS;
	}
	masked_scan(m, f, f->cut ? 0 : formats);
	if (f->cut) {
		f->formats = formats;
		f->hidden = formats != 0;
	} else if (formats == MASK_KEYS && !f->found.count) {
		f->formats = 0;
	}
}

static int read_once(int fd, size_t reach, struct masked *f)
{
	size_t room = (size_t)f->file->st.st_size < reach ? (size_t)f->file->st.st_size : reach;

	/* Each try starts over: bytes from two reads may be those of two versions of the file. */
	for (;; room = reach) {
		f->bytes = xreallocarray(f->bytes, room + 1, 1);

		ssize_t got = pread(fd, f->bytes, room + 1, 0);

		f->size = got < 0 ? 0 : (size_t)got;
		f->cut = f->size > reach;
		if (got < 0 || f->size <= room || room == reach)
			return got < 0 ? errno : 0;
	}
}

/* Even one read can overlap a write, and then pair an old name with a new value. */
int masked_read(int fd, size_t reach, struct masked *f)
{
	int error = read_once(fd, reach, f);

	for (int i = 0; !error && reach == MASK_SIZE_MAX && !f->cut && i < READ_TRIES; i++) {
		AUTO_MASKED struct masked earlier = { .bytes = mem_take(&f->bytes),
						      .size = f->size };

		error = read_once(fd, reach, f);
		if (f->size == earlier.size && memcmp(f->bytes, earlier.bytes, f->size) == 0)
			break;
	}
	return error;
}

int masks_reopen(const struct file_ref *file, int flags)
{
	struct fd_path self = fd_path(file->fd);
	mode_t mode = file->st.st_mode & 07777, needed = flags == O_RDONLY ? S_IRUSR : S_IWUSR;
	bool lent = !(mode & needed) && chmod(self.text, mode | needed) == 0;
	int fd = open(self.text, flags | O_CLOEXEC), error = errno;

	if (lent)
		chmod(self.text, mode);
	errno = error;
	return fd;
}

/* The agent could take the right to read away, change or move the file, and give it back. */
int masks_open(const struct masks *m, const struct file_ref *file)
{
	int fd = context_open(m->context, file);
	struct file_ref own = *file;

	if (fd >= 0 || errno != EACCES || !m->changing)
		return fd;
	AUTO_FD int found = file->fd < 0 ? masks_find(m, file->path, &own) : -1;

	(void)found;
	errno = EACCES;
	return S_ISREG(own.st.st_mode) ? masks_reopen(&own, O_RDONLY) : -1;
}

int masked_load(const struct masks *m, const struct file_ref *file, struct masked *out)
{
	size_t reach = S_ISREG(file->st.st_mode) && file->st.st_size ? masks_reach(m, file) : 0;

	*out = (struct masked){ .file = file };
	if (!reach || (reach < MASK_SIZE_MAX && file->st.st_size > (off_t)reach))
		return 0;

	AUTO_FD int fd = masks_open(m, file);

	if (fd < 0)
		return reach < MASK_SIZE_MAX && errno == EACCES ? 0 : errno;

	int error = masked_read(fd, reach, out);

	if (!error)
		masked_judge(m, out);
	return error;
}

void masked_free(struct masked *f)
{
	if (!f->borrowed && f->bytes && (f->formats || !f->file))
		explicit_bzero(f->bytes, f->size);
	if (!f->borrowed)
		free(f->bytes);
	mask_found_free(&f->found);
	free(f->states);
	*f = (struct masked){ 0 };
}

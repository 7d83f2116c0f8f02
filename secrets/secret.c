#include "secrets/secret.h"

#include <ctype.h>
#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <sys/mman.h>
#include <termios.h>

#include "base/fd.h"
#include "base/mem.h"

struct secret *secret_new(const void *bytes, size_t size)
{
	/* sodium_malloc aligns the end of a block, so its size decides how its start is aligned. */
	size_t whole = (sizeof(struct secret) + size + 16) & ~(size_t)15;
	struct secret *s = sodium_init() < 0 ? NULL : sodium_malloc(whole);

	if (!s)
		abort();
	size_t skew = (uintptr_t)s % (size_t)sysconf(_SC_PAGESIZE);
	/* A jailed process may be refused, but it cannot fork either. */
	if (madvise((char *)s - skew, skew + whole, MADV_WIPEONFORK) < 0 && errno != EPERM)
		abort();
	memset(s, 0, whole);
	s->size = size;
	if (bytes)
		memcpy(s->bytes, bytes, size);
	return s;
}

void secret_free(struct secret *s)
{
	sodium_free(s);
}

void secret_cut(struct secret *s, size_t from, size_t to)
{
	size_t size = to - from;

	memmove(s->bytes, s->bytes + from, size);
	sodium_memzero(s->bytes + size, s->size - size);
	s->size = size;
}

void secret_trim(struct secret *s)
{
	size_t from = s->size >= 3 && !memcmp(s->bytes, "\xef\xbb\xbf", 3) ? 3 : 0, to = s->size;

	while (from < to && isspace(s->bytes[from]))
		from++;
	while (to > from && isspace(s->bytes[to - 1]))
		to--;
	secret_cut(s, from, to);
}

bool secret_same(const struct secret *a, const struct secret *b)
{
	return a && b && a->size == b->size && sodium_memcmp(a->bytes, b->bytes, a->size) == 0;
}

bool secret_is_line(const struct secret *s)
{
	for (size_t i = 0; i < s->size; i++)
		if (s->bytes[i] < ' ' || s->bytes[i] == 0x7f)
			return false;
	return true;
}

struct secret *secret_read(int fd, const char *what, size_t max, struct err *e)
{
	AUTO_SECRET struct secret *room = secret_new(NULL, max + 1);
	ssize_t got = fd_read_full(fd, room->bytes, room->size);

	if (got < 0)
		err_set(e, errno, "read %s", what);
	else if ((size_t)got > max)
		err_set(e, 0, "%s is longer than %zu bytes", what, max);
	else
		return secret_new(room->bytes, (size_t)got);
	return NULL;
}

int secret_pipe(const struct secret *s, struct err *e)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return err_set(e, errno, "make a pipe for a secret");
	AUTO_FD int out = ends[0];
	AUTO_FD int in = ends[1];
	/* Nobody reads yet, so a pipe that is too small must fail rather than block. */
	if (fd_nonblock(in) < 0 || write(in, s->bytes, s->size) != (ssize_t)s->size)
		return err_set(e, errno, "pass on a secret");
	return fd_take(&out);
}

/* The terminal does no editing of its own here, since its lines end at 4,095 bytes. */
static int read_typed(int tty, const struct termios *keys, struct secret *line, struct err *e)
{
	size_t at = 0;
	bool overflowed = false;

	for (;;) {
		unsigned char *c = &line->bytes[at];

		if (fd_read_full(tty, c, 1) != 1 || *c == keys->c_cc[VINTR] ||
		    (*c == keys->c_cc[VEOF] && !at))
			return err_set(e, 0, "cancelled");
		if (*c == '\n' || *c == '\r' || *c == keys->c_cc[VEOF])
			break;
		if (*c == keys->c_cc[VKILL]) {
			at = 0;
		} else if (*c == keys->c_cc[VERASE] || *c == '\b') {
			while (at && (line->bytes[--at] & 0xc0) == 0x80)
				continue;
		} else if (at + 1 < line->size) {
			at++;
		} else {
			overflowed = true;
		}
	}
	if (overflowed)
		return err_set(e, 0, "the answer is longer than %zu bytes", line->size - 1);
	secret_cut(line, 0, at);
	return 0;
}

struct secret *secret_prompt(const char *prompt, size_t max, struct err *e)
{
	AUTO_FD int tty = open("/dev/tty", O_RDWR | O_NOCTTY | O_CLOEXEC);
	struct termios usual, silent;

	if (tty < 0 || tcgetattr(tty, &usual) < 0) {
		err_set(e, 0, "there is no terminal to ask on");
		e->code = ENOTTY;
		return NULL;
	}
	/* Without ISIG, Ctrl-C arrives as a byte and the terminal is always restored. */
	silent = usual;
	silent.c_lflag &= ~(tcflag_t)(ECHO | ICANON | ISIG);
	silent.c_cc[VMIN] = 1;
	silent.c_cc[VTIME] = 0;
	if (tcsetattr(tty, TCSADRAIN, &silent) < 0) {
		err_set(e, errno, "turn off the terminal's echo");
		return NULL;
	}
	AUTO_SECRET struct secret *line = secret_new(NULL, max + 1);
	fd_write_all(tty, prompt, strlen(prompt));
	int status = read_typed(tty, &usual, line, e);
	tcsetattr(tty, TCSADRAIN, &usual);
	fd_write_all(tty, "\n", 1);
	return status < 0 ? NULL : mem_take(&line);
}

struct secret *secret_from_environment(const char *name)
{
	size_t length = strlen(name);
	struct secret *found = NULL;

	/* A name can stand in the environment more than once. */
	for (char **pair = environ; pair && *pair; pair++) {
		if (strncmp(*pair, name, length) != 0 || (*pair)[length] != '=')
			continue;
		char *value = *pair + length + 1;
		size_t size = strlen(value);

		if (!found && size)
			found = secret_new(value, size);
		sodium_memzero(value, size);
	}
	unsetenv(name);
	if (found)
		secret_trim(found);
	if (found && !found->size)
		secret_drop(&found);
	return found;
}

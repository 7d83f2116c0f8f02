#include "secrets/passphrase.h"

#include <fcntl.h>
#include <string.h>

#include "base/fd.h"
#include "base/mem.h"
#include "secrets/secret.h"

struct passphrase {
	struct secret *text; /* With room for PASSPHRASE_MAX bytes, whatever its size says. */
};

struct passphrase *passphrase_new(void)
{
	struct passphrase *p = xcalloc(1, sizeof *p);

	p->text = secret_new(NULL, PASSPHRASE_MAX);
	p->text->size = 0;
	return p;
}

void passphrase_free(struct passphrase *p)
{
	if (p)
		secret_free(p->text);
	free(p);
}

bool passphrase_add(struct passphrase *p, const char *bytes, size_t size)
{
	if (size > PASSPHRASE_MAX - p->text->size)
		return false;
	memcpy(p->text->bytes + p->text->size, bytes, size);
	p->text->size += size;
	return true;
}

void passphrase_erase(struct passphrase *p)
{
	size_t size = p->text->size;

	while (size && (p->text->bytes[--size] & 0xc0) == 0x80)
		continue;
	secret_cut(p->text, 0, size);
}

void passphrase_clear(struct passphrase *p)
{
	secret_cut(p->text, 0, 0);
}

size_t passphrase_size(const struct passphrase *p)
{
	return p->text->size;
}

const char *passphrase_bytes(const struct passphrase *p)
{
	return secret_text(p->text);
}

int passphrase_pipe(const struct passphrase *p, struct err *e)
{
	return secret_pipe(p->text, e);
}

struct passphrase *passphrase_read(int fd, struct err *e)
{
	AUTO_SECRET struct secret *all = secret_read(fd, "the passphrase", SECRET_MAX, e);

	if (!all)
		return NULL;
	const char *line = secret_text(all);
	if (!strncmp(line, "\xef\xbb\xbf", 3))
		line += 3;
	if (memchr(all->bytes, 0, all->size)) {
		err_set(e, 0, "the passphrase holds a NUL byte; save it as UTF-8 text");
		return NULL;
	}
	AUTO_PASSPHRASE struct passphrase *p = passphrase_new();
	if (!passphrase_add(p, line, strcspn(line, "\r\n"))) {
		err_set(e, 0, "the passphrase is longer than %d bytes", PASSPHRASE_MAX);
		return NULL;
	}
	return mem_take(&p);
}

const char *passphrase_file(void)
{
	const char *path = getenv("BELLGLASS_PASSPHRASE_FILE");

	return path && *path ? path : NULL;
}

struct passphrase *passphrase_load(const char *path, struct err *e)
{
	AUTO_FD int fd = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);

	if (fd >= 0)
		return passphrase_read(fd, e);
	err_set(e, errno, "open the passphrase file %s", path);
	return NULL;
}

struct passphrase *passphrase_ask(const char *prompt, struct err *e)
{
	AUTO_SECRET struct secret *typed = secret_prompt(prompt, PASSPHRASE_MAX, e);

	if (!typed)
		return NULL;
	struct passphrase *p = passphrase_new();
	passphrase_add(p, secret_text(typed), typed->size);
	return p;
}

struct passphrase *passphrase_obtain(const char *prompt, struct err *e)
{
	if (passphrase_file())
		return passphrase_load(passphrase_file(), e);
	struct passphrase *p = passphrase_ask(prompt, e);
	if (!p && e->code == ENOTTY)
		err_hint(e, "name a file with the vault's passphrase in BELLGLASS_PASSPHRASE_FILE");
	return p;
}

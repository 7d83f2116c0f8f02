#include "secrets/passphrase.h"

#include <fcntl.h>
#include <string.h>

#include "base/fd.h"
#include "base/mem.h"
#include "secrets/secret.h"

struct secret *passphrase_new(void)
{
	struct secret *p = secret_new(NULL, PASSPHRASE_MAX);

	p->size = 0;
	return p;
}

bool passphrase_add(struct secret *p, const char *bytes, size_t size)
{
	if (size > PASSPHRASE_MAX - p->size)
		return false;
	memcpy(p->bytes + p->size, bytes, size);
	p->size += size;
	return true;
}

void passphrase_erase(struct secret *p)
{
	size_t size = p->size;

	while (size && (p->bytes[--size] & 0xc0) == 0x80)
		continue;
	secret_cut(p, 0, size);
}

struct secret *passphrase_read(int fd, struct err *e)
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
	AUTO_SECRET struct secret *p = passphrase_new();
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

struct secret *passphrase_load(const char *path, struct err *e)
{
	AUTO_FD int fd = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);

	if (fd >= 0)
		return passphrase_read(fd, e);
	err_set(e, errno, "open the passphrase file %s", path);
	return NULL;
}

struct secret *passphrase_obtain(const char *prompt, struct err *e)
{
	if (passphrase_file())
		return passphrase_load(passphrase_file(), e);
	struct secret *p = secret_prompt(prompt, PASSPHRASE_MAX, e);
	if (!p && e->code == ENOTTY)
		err_hint(e, "name a file with the vault's passphrase in BELLGLASS_PASSPHRASE_FILE");
	return p;
}

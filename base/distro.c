#include "base/distro.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/strv.h"
#include "base/text.h"

enum family { DEBIAN, FEDORA, ARCH, SUSE, ALPINE, FAMILIES };
enum { RELEASE_MAX = 16 << 10 };

static const struct {
	const char *id, *install;
} families[FAMILIES] = {
	{ "debian", "apt install" },  { "fedora", "dnf install" }, { "arch", "pacman -S" },
	{ "suse", "zypper install" }, { "alpine", "apk add" },
};

/* Packages whose names differ. NULL: that distribution has none. */
static const char *const renamed[][FAMILIES] = {
	{ "runsc", NULL, NULL, NULL, NULL },
	{ "uidmap", "shadow-utils", "shadow", "shadow", "shadow-subids" },
	{ "qemu-system-x86", "qemu-system-x86-core", "qemu-system-x86", "qemu-x86",
	  "qemu-system-x86_64" },
	{ "linux-image-cloud-amd64", "kernel-core", "linux", "kernel-default", "linux-virt" },
};

static enum family family_of(const char *os_release)
{
	AUTO_STRV struct strv lines = { 0 };
	AUTO_STRV struct strv ids = { 0 };
	enum family family = DEBIAN;

	strv_split(&lines, os_release, "\n");
	for (size_t i = 0; i < lines.count; i++)
		if (text_starts(lines.items[i], "ID=") || text_starts(lines.items[i], "ID_LIKE="))
			strv_split(&ids, strchr(lines.items[i], '=') + 1, "\"' ");
	while (family < FAMILIES && !strv_has(&ids, families[family].id))
		family++;
	return family;
}

char *distro_command_for(const char *os_release, const char *package)
{
	enum family family = family_of(os_release);

	if (family == FAMILIES)
		return NULL;

	const char *name = package;

	for (size_t i = 0; i < COUNT(renamed); i++)
		if (strcmp(renamed[i][DEBIAN], package) == 0)
			name = renamed[i][family];
	return name ? xasprintf("%s%s %s", geteuid() ? "sudo " : "", families[family].install, name)
		    : NULL;
}

static char *command_here(const char *package)
{
	AUTO_BUF struct buf text = { 0 };
	struct err ignored;

	if (file_read(AT_FDCWD, "/etc/os-release", RELEASE_MAX, &text, &ignored) < 0)
		file_read(AT_FDCWD, "/usr/lib/os-release", RELEASE_MAX, &text, &ignored);
	return distro_command_for(buf_text(&text), package);
}

int distro_hint(struct err *e, const char *package)
{
	AUTO_FREE char *command = command_here(package);

	if (command)
		return err_hint(e, "install it with: %s", command);
	return err_hint(e, "install %s from its makers, and put it on PATH", package);
}

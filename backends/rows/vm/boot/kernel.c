#include "backends/rows/vm/boot/kernel.h"

#include <fcntl.h>
#include <glob.h>
#include <string.h>

#include "backends/plan/vm_options.h"
#include "backends/rows/vm/boot/boot_cache.h"
#include "base/child.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"

enum { UNPACK_MS = 300000, INIT_MAX = 64 << 20 };

/* Kernels that are built for guests have fewer drivers to start. */
static bool better(const char *one, const char *other)
{
	bool a = strstr(one, "-cloud") || strstr(one, "-kvm");
	bool b = strstr(other, "-cloud") || strstr(other, "-kvm");

	return a != b ? a : strverscmp(one, other) > 0;
}

static char *find_installed(struct err *e)
{
	const char *best = NULL;
	glob_t found = { 0 };

	glob("{/boot/vmlinuz-*,/usr/lib/modules/*/vmlinuz}", GLOB_BRACE, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++)
		if (access(found.gl_pathv[i], R_OK) == 0 &&
		    (!best || better(found.gl_pathv[i], best)))
			best = found.gl_pathv[i];
	char *path = best ? xstrdup(best) : NULL;

	if (!best && found.gl_pathc) {
		err_set(e, 0,
			"no kernel for the guest: only root may read %s; copy it with sudo to a "
			"file of yours, and name that with --kernel",
			found.gl_pathv[0]);
	} else if (!best) {
		err_set(e, 0, "no kernel for the guest in /boot; name one with --kernel");
		err_install(e, "linux-image-cloud-amd64");
	}
	globfree(&found);
	return path;
}

char *kernel_find(const struct launch *plan, struct err *e)
{
	const char *named = vm_options_of(plan)->kernel;

	if (!named)
		return find_installed(e);
	AUTO_FREE char *path = realpath(named, NULL);

	if (!path || access(path, R_OK) < 0) {
		err_set(e, errno, "read the kernel %s", named);
		return NULL;
	}
	if (vm_options_writable(plan, path)) {
		err_set(e, 0, "the kernel %s lies where an agent can write; move it out", path);
		return NULL;
	}
	return mem_take(&path);
}

struct unpacking {
	const struct launch *plan;
	const char *what;
	struct strv words; /* After the output's path. */
};

/* In a program of its own, so that no session pays for loading libarchive. */
static int unpack(void *arg, const char *path, struct err *e)
{
	struct unpacking *job = arg;
	AUTO_FREE char *program = paths_program("bellglass-unpack", e);
	AUTO_STRV struct strv argv = { 0 };
	AUTO_BUF struct buf said = { 0 };

	if (!program)
		return -1;
	vm_options_progress(job->plan, job->what, 0, 0);
	strv_add(&argv, program);
	strv_add(&argv, path);
	strv_add_all(&argv, job->words.items);
	int status = child_run(
		&(struct child_job){ .argv = argv.items, .errors = &said, .timeout_ms = UNPACK_MS },
		e);

	if (status > 0)
		err_set(e, 0, "%.600s",
			said.len ? text_trim(said.data) : "bellglass-unpack failed");
	return status ? -1 : 0;
}

char *kernel_unpacked(const struct launch *plan, const char *kernel, bool pvh, struct err *e)
{
	struct unpacking job = { plan, "unpacking the guest's kernel", { 0 } };
	AUTO_BUF struct buf key = { 0 };

	strv_add(&job.words, pvh ? "pvh" : "elf");
	strv_add(&job.words, kernel);
	boot_cache_key(&key, "%d", pvh);
	boot_cache_key_path(&key, kernel);
	char *path = boot_cache_get("kernel", &key, unpack, &job, e);

	strv_free(&job.words);
	return path;
}

char *kernel_initrd(const struct launch *plan, const char *kernel, const char *const modules[],
		    struct err *e)
{
	struct unpacking job = { plan, "packing the guest's drivers", { 0 } };
	AUTO_FREE char *init = paths_program("bellglass-init", e);
	AUTO_BUF struct buf key = { 0 };

	if (!init || file_read(AT_FDCWD, init, INIT_MAX, &key, e) < 0)
		return NULL;
	boot_cache_key_path(&key, kernel);
	strv_add(&job.words, "initrd");
	strv_add(&job.words, kernel);
	strv_add(&job.words, init);
	for (; *modules; modules++) {
		boot_cache_key(&key, "%s", *modules);
		strv_add(&job.words, *modules);
	}
	char *path = boot_cache_get("initrd", &key, unpack, &job, e);

	strv_free(&job.words);
	return path;
}

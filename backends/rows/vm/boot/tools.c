#include "backends/rows/vm/boot/tools.h"

#include <fcntl.h>
#include <fts.h>
#include <glob.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "backends/plan/vm_options.h"
#include "backends/rows/vm/boot/elf.h"
#include "base/fd.h"
#include "base/js.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"

#define SYSTEM_PATH "/usr/bin:/bin:/usr/sbin:/sbin:/usr/local/bin"
#define LIBRARY_PATH                                                                               \
	"/lib/x86_64-linux-gnu:/usr/lib/x86_64-linux-gnu:/lib64:/usr/lib64:/lib:/usr/lib:/usr/"    \
	"local/lib"

static const char base_programs[] =
	"sh bash dash env [ awk base64 basename bzip2 cat chgrp chmod chown cksum clear cmp comm "
	"cp curl cut date dd df diff dirname dmesg du echo egrep expand expr false fgrep file "
	"find flock fold free getent git grep gunzip gzip head hostname id install ip join jq "
	"kill less ln ls make md5sum mkdir mkfifo mknod mktemp mount mv nice nl nohup nproc od "
	"openssl paste patch perl pgrep pkill printenv printf ps pwd python3 readlink realpath "
	"rg rm rmdir scp script sed seq setsid sha1sum sha256sum sha512sum shuf sleep sort split "
	"ssh ssh-add ssh-keygen stat stty sync tac tail tar tee test timeout touch tput tr true "
	"truncate tty umount uname uniq unzip vi wc wget which whoami xargs xz yes zcat";

static const char base_files[] =
	"{/etc/{bash.bashrc,gitconfig,inputrc,ld.so.cache,localtime,mime.types,os-release,profile,"
	"protocols,services,terminfo,pki/tls/certs,ssl/certs,ssl/openssl.cnf},/lib/terminfo,"
	"/usr/{lib,lib64}/{git-core,locale/C.*,python3.*,ssl,terminfo,x86_64-linux-gnu/perl-base},"
	"/usr/{libexec/git-core,share/git-core,share/misc/magic.mgc,share/terminfo/[stvx]}}";

enum { LINKS_MAX = 40 };

struct chooser {
	const struct launch *plan;
	json_t *seen; /* As a set. */
	struct strv *out;
};

static void choose(struct chooser *c, const char *path, bool whole);
static bool choose_program(struct chooser *c, const char *name, const char *search);

static bool first_time(struct chooser *c, char kind, const char *text)
{
	AUTO_FREE char *key = xasprintf("%c%s", kind, text);

	return !json_object_get(c->seen, key) &&
	       json_object_set_new_nocheck(c->seen, key, json_true()) == 0;
}

/* Root can read more of the system than a sandbox of root's may. */
static bool shown(const struct chooser *c, const char *path, const struct stat *st)
{
	const struct mount *m = launch_mount_over(c->plan, path);

	return m && m->kind == MOUNT_RO && strcmp(m->source, m->target) == 0 &&
	       (m->role == ROLE_TOOLCHAIN || (m->role == ROLE_SYSTEM && st->st_mode & S_IROTH));
}

/* Returns the real path. Directories and links on the way to it are added to `way`. */
static char *resolve(const char *path, struct strv *way)
{
	AUTO_BUF struct buf done = { 0 };
	AUTO_FREE char *todo = xstrdup(path);
	int links = 0;

	for (char *rest = todo, *name; (name = strsep(&rest, "/"));) {
		char text[PATH_MAX] = "";

		if (strcmp(name, "..") == 0 && done.len)
			buf_resize(&done, (size_t)(strrchr(done.data, '/') - done.data));
		if (strspn(name, ".") == strlen(name) && strlen(name) < 3)
			continue;
		size_t above = done.len;

		buf_printf(&done, "/%s", name);
		strv_add(way, done.data);
		if (readlink(done.data, text, sizeof text - 1) < 0 && errno == EINVAL)
			continue;
		if (!*text || ++links > LINKS_MAX)
			return NULL;
		buf_resize(&done, *text == '/' ? 0 : above);
		rest = xasprintf("%s/%s", text, rest ? rest : "");
		free(todo);
		todo = rest;
	}
	return done.len ? buf_take(&done) : NULL;
}

static void choose_library(struct chooser *c, const char *name, const struct strv *dirs,
			   const char *origin)
{
	if (*name == '/')
		choose(c, name, false);
	for (size_t i = 0; *name != '/' && i < dirs->count; i++) {
		const char *dir = dirs->items[i], *rest = strchr(dir, '/');
		AUTO_FREE char *path =
			*dir == '$' ? xasprintf("%s%s/%s", origin, rest ? rest : "", name)
				    : xasprintf("%s/%s", dir, name);

		if (json_object_get(c->seen, path))
			return;
		if (*path == '/' && access(path, F_OK) == 0) {
			json_object_set_new_nocheck(c->seen, path, json_true());
			choose(c, path, false);
			return;
		}
	}
}

static void choose_interpreter(struct chooser *c, const char *bytes, size_t size)
{
	AUTO_FREE char *line = xstrndup(bytes + 2, size < 256 ? size - 2 : 254);
	AUTO_STRV struct strv words = { 0 };

	line[strcspn(line, "\n")] = '\0';
	strv_split(&words, line, " \t\r");
	if (!words.count)
		return;
	choose_program(c, words.items[0], "");
	for (size_t i = 1; text_ends(words.items[0], "/env") && i < words.count; i++)
		if (choose_program(c, words.items[i], strv_getenv(&c->plan->env, "PATH")))
			break;
}

/* A script's interpreter comes only with a program that was asked for, not with its package. */
static void choose_needs(struct chooser *c, const char *path, bool interpreter)
{
	AUTO_FD int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	AUTO_STRV struct strv needs = { 0 }, dirs = { 0 };
	AUTO_FREE char *origin = paths_parent(path);
	char start[256];
	ssize_t size = fd < 0 ? 0 : pread(fd, start, sizeof start, 0);
	struct stat st;

	if (size > 2 && interpreter && memcmp(start, "#!", 2) == 0)
		choose_interpreter(c, start, (size_t)size);
	if (size <= 2 || *start != 0x7f || fstat(fd, &st) < 0 || !shown(c, path, &st))
		return;
	void *bytes = mmap(NULL, (size_t)st.st_size, PROT_READ, MAP_PRIVATE, fd, 0);

	if (bytes == MAP_FAILED)
		return;
	elf_needs(bytes, (size_t)st.st_size, &needs, &dirs);
	munmap(bytes, (size_t)st.st_size);
	strv_split(&dirs, LIBRARY_PATH, ":");
	for (size_t i = 0; i < needs.count; i++)
		choose_library(c, needs.items[i], &dirs, origin);
}

static void choose_below(struct chooser *c, char *top)
{
	FTS *walk = fts_open((char *[]){ top, NULL }, FTS_PHYSICAL | FTS_NOCHDIR, NULL);

	for (FTSENT *it; walk && (it = fts_read(walk));) {
		if ((it->fts_info != FTS_D && it->fts_info != FTS_F && it->fts_info != FTS_SL) ||
		    text_ends(it->fts_name, ".a"))
			continue;
		if (!shown(c, it->fts_path, it->fts_statp)) {
			fts_set(walk, it, FTS_SKIP);
		} else if (first_time(c, 'p', it->fts_path)) {
			strv_add(c->out, it->fts_path);
			if (it->fts_info == FTS_SL)
				choose(c, it->fts_path, false);
			else if (it->fts_info == FTS_F &&
				 (it->fts_statp->st_mode & 0111 || strstr(it->fts_name, ".so") ||
				  text_ends(it->fts_name, ".node")))
				choose_needs(c, it->fts_path, false);
		}
	}
	if (walk)
		fts_close(walk);
}

/* A file, or with `whole` a directory and all that it holds. */
static void choose(struct chooser *c, const char *path, bool whole)
{
	AUTO_STRV struct strv way = { 0 };
	AUTO_FREE char *real = resolve(path, &way);
	struct stat st;

	if (!real || lstat(real, &st) < 0 || !shown(c, real, &st) ||
	    !(S_ISREG(st.st_mode) || (whole && S_ISDIR(st.st_mode))))
		return;
	for (size_t i = 0; i < way.count; i++)
		if (first_time(c, 'p', way.items[i]))
			strv_add(c->out, way.items[i]);
	if (!first_time(c, 'n', real))
		return;
	if (S_ISDIR(st.st_mode))
		choose_below(c, real);
	else
		choose_needs(c, real, false);
}

/* The installation that a program is part of, if it is not one of a system's packages. */
static char *installation_of(const struct chooser *c, const char *real)
{
	static const char modules[] = "/node_modules/";
	const struct mount *m = launch_mount_over(c->plan, real);
	const char *name = strstr(real, modules);

	if (name) {
		name += strlen(modules);
		name += *name == '@' && strchr(name, '/') ? strcspn(name, "/") + 1 : 0;
	} else if (m && m->role == ROLE_TOOLCHAIN && !text_ends(m->target, "bin")) {
		return xstrdup(m->target);
	} else if (text_starts(real, "/opt/")) {
		name = real + strlen("/opt/");
	}
	return name ? xstrndup(real, (size_t)(name - real) + strcspn(name, "/")) : NULL;
}

static bool choose_program(struct chooser *c, const char *name, const char *search)
{
	AUTO_FREE char *path = launch_find_command(c->plan, name, search ? search : SYSTEM_PATH);
	AUTO_FREE char *real = path ? realpath(path, NULL) : NULL;

	if (!real)
		return false;
	choose(c, path, true);
	if (first_time(c, 'x', real)) {
		AUTO_FREE char *installation = installation_of(c, real);

		if (installation)
			choose(c, installation, true);
		choose_needs(c, real, true);
	}
	return true;
}

int tools_choose(const struct launch *plan, struct strv *out, struct err *e)
{
	const struct strv *wished = &vm_options_of(plan)->tools;
	AUTO_JSON json_t *seen = json_object();
	AUTO_STRV struct strv names = { 0 };
	struct chooser c = { plan, seen, out };
	glob_t found = { 0 };

	strv_split(&names, base_programs, " ");
	for (size_t i = 0; i < names.count; i++)
		choose_program(&c, names.items[i], SYSTEM_PATH);
	choose_program(&c, "/bin/sh", "");
	choose_program(&c, "/bin/bash", "");
	glob(base_files, GLOB_BRACE, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++)
		choose(&c, found.gl_pathv[i], true);
	globfree(&found);
	/* The first is the command, which gets its own error if it is missing. */
	for (size_t i = 0; i < wished->count; i++)
		if (!choose_program(&c, wished->items[i], strv_getenv(&plan->env, "PATH")) && i)
			return err_set(e, 0, "--tool %.200s: no such program or directory",
				       wished->items[i]);
	strv_sort(out);
	return 0;
}

/* The probe's senses. The init sees the files and network that a task does; the host concludes. */
#include <arpa/inet.h>
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "backends/guest/init.h"
#include "backends/link/file_identity.h"
#include "backends/linux/process_tree.h"
#include "base/fd.h"
#include "base/mem.h"

enum { FAMILY_MAX = 1000, WORDS_MAX = 400 };

static int look_read(const char *path, struct buf *out)
{
	enum { STEP = 4096 };
	AUTO_FD int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	ssize_t n = fd < 0 ? -1 : 1;

	while (n > 0 && out->len + STEP <= GUEST_LOOK_MAX) {
		n = read(fd, buf_reserve(out, STEP), STEP);
		buf_resize(out, out->len + (size_t)(n > 0 ? n : 0));
	}
	return n < 0 ? -1 : 0;
}

static int look_link(const char *path, struct buf *out)
{
	ssize_t n = readlink(path, buf_reserve(out, PATH_MAX), PATH_MAX);

	if (n < 0)
		return -1;
	buf_resize(out, (size_t)n);
	return 0;
}

static int look_mark(const char *path, struct buf *out)
{
	struct file_identity mark;

	if (file_identity_of(path, &mark) < 0)
		return -1;
	file_identity_write(out, &mark);
	return 0;
}

static int look_writable(const char *path, UNUSED struct buf *out)
{
	return access(path, W_OK);
}

static int look_connect(const char *port, UNUSED struct buf *out)
{
	AUTO_FD int sock = door_connect((uint16_t)strtoul(port, NULL, 10));

	return sock < 0 ? -1 : 0;
}

static int look_route(UNUSED const char *nothing, UNUSED struct buf *out)
{
	AUTO_FD int sock = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct sockaddr_in to = { .sin_family = AF_INET, .sin_port = htons(9) };

	inet_pton(AF_INET, "203.0.113.1", &to.sin_addr);
	return sock < 0 ? -1 : connect(sock, (struct sockaddr *)&to, sizeof to);
}

static int look_processes(UNUSED const char *nothing, struct buf *out)
{
	AUTO_PIDS struct pids all = { 0 };

	process_tree_all(&all);
	buf_printf(out, "%zu", all.count);
	return 0;
}

static uint32_t status_number(const struct buf *status, const char *key)
{
	const char *line = strstr(buf_text(status), key);

	return line ? (uint32_t)strtoul(line + strlen(key), NULL, 10) : 0;
}

static void add_member(pid_t pid, struct buf *out)
{
	AUTO_FREE char *status_path = xasprintf("/proc/%d/status", pid);
	AUTO_FREE char *words_path = xasprintf("/proc/%d/cmdline", pid);
	AUTO_BUF struct buf status = { 0 }, words = { 0 };

	if (look_read(status_path, &status) < 0 || look_read(words_path, &words) < 0 || !words.len)
		return;
	wire_number(out, (uint32_t)pid);
	wire_number(out, status_number(&status, "\nPPid:"));
	wire_number(out, status_number(&status, "\nVmRSS:"));
	wire_field(out, words.data, words.len < WORDS_MAX ? words.len : WORDS_MAX);
}

static int look_family(UNUSED const char *nothing, struct buf *out)
{
	AUTO_PIDS struct pids all = { 0 };

	if (getpid() == 1)
		process_tree_all(&all);
	else
		process_tree_descendants(getpid(), &all);
	for (size_t i = 0; i < all.count && i < FAMILY_MAX; i++)
		if (all.items[i] != 1)
			add_member(all.items[i], out);
	return 0;
}

typedef bool match_fn(const char *link, const char *text, void *arg);

static bool holds(pid_t pid, match_fn *match, void *arg)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/fd", pid);
	DIR *dir = opendir(path);
	bool found = false;

	if (!dir)
		return false;
	for (struct dirent *entry; !found && (entry = readdir(dir));) {
		AUTO_FREE char *link = xasprintf("%s/%s", path, entry->d_name);
		AUTO_BUF struct buf text = { 0 };

		found = look_link(link, &text) == 0 && match(link, buf_text(&text), arg);
	}
	closedir(dir);
	return found;
}

/* The youngest process with a descriptor that matches, or 0. */
static pid_t find_holder(match_fn *match, void *arg)
{
	AUTO_PIDS struct pids all = { 0 };

	process_tree_all(&all);
	for (size_t i = all.count; i--;)
		if (holds(all.items[i], match, arg))
			return all.items[i];
	return 0;
}

static bool is_named(UNUSED const char *link, const char *text, void *wanted)
{
	return strcmp(text, wanted) == 0;
}

static int look_owner(const char *inode, struct buf *out)
{
	AUTO_FREE char *wanted = xasprintf("socket:[%s]", inode);
	pid_t pid = find_holder(is_named, wanted);

	buf_printf(out, "%d", pid);
	errno = ESRCH;
	return pid ? 0 : -1;
}

static bool is_unlinked(const char *link, const char *text, void *out)
{
	struct statfs fs;
	struct stat st;

	if (*text != '/' || statfs(link, &fs) < 0 || fs.f_type != V9FS_MAGIC ||
	    (stat(link, &st) == 0 && st.st_nlink && !strstr(text, " (deleted)")))
		return false;
	buf_puts(out, text);
	return true;
}

static int look_unlinked(UNUSED const char *nothing, struct buf *out)
{
	find_holder(is_unlinked, out);
	return 0;
}

struct open_files {
	const char *dir;
	pid_t pid;
	struct buf *out;
};

static bool add_open(UNUSED const char *link, const char *text, void *arg)
{
	const struct open_files *o = arg;
	size_t length = strlen(o->dir);

	if (strncmp(text, o->dir, length) != 0 || text[length] != '/')
		return false;
	AUTO_FREE char *path = xasprintf("/proc/%d/comm", o->pid);
	AUTO_BUF struct buf name = { 0 };

	look_read(path, &name);
	wire_number(o->out, (uint32_t)o->pid);
	wire_field(o->out, buf_text(&name), strcspn(buf_text(&name), "\n"));
	wire_text(o->out, text + length + 1);
	return o->out->len > GUEST_LOOK_MAX / 2;
}

static int look_open(const char *dir, struct buf *out)
{
	AUTO_PIDS struct pids all = { 0 };

	process_tree_all(&all);
	for (size_t i = 0; i < all.count; i++)
		if (holds(all.items[i], add_open, &(struct open_files){ dir, all.items[i], out }))
			break;
	return 0;
}

static int (*const looks[])(const char *, struct buf *) = {
	[LOOK_READ] = look_read,       [LOOK_LINK] = look_link,
	[LOOK_MARK] = look_mark,       [LOOK_WRITABLE] = look_writable,
	[LOOK_CONNECT] = look_connect, [LOOK_ROUTE] = look_route,
	[LOOK_FAMILY] = look_family,   [LOOK_PROCESSES] = look_processes,
	[LOOK_OWNER] = look_owner,     [LOOK_UNLINKED] = look_unlinked,
	[LOOK_OPEN] = look_open,
};

void look_answer(struct init *init, struct frame *request)
{
	AUTO_BUF struct buf answers = { 0 };

	while (request->body.left && !request->body.bad) {
		uint32_t look = reader_u32(&request->body);
		AUTO_FREE char *subject = wire_take_text(&request->body);
		AUTO_BUF struct buf seen = { 0 };

		if (look == LOOK_CALLS)
			buf_puts(&seen, buf_text(&init->calls));
		errno = ENOSYS;
		bool ok = look == LOOK_CALLS ||
			  (look < COUNT(looks) && looks[look](subject, &seen) == 0);

		wire_number(&answers, ok ? 0 : (uint32_t)errno);
		wire_field(&answers, seen.data, seen.len);
	}
	init_reply(init, request, 0, &answers);
}

/* What the probe asks. The init sees the files and network that a task does; the host concludes. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "backends/guest/init.h"
#include "backends/linux/file_identity.h"
#include "backends/linux/process_tree.h"
#include "base/fd.h"
#include "base/mem.h"

int inspect_read(const char *path, struct buf *out)
{
	enum { STEP = 4096 };
	AUTO_FD int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	ssize_t n = fd < 0 ? -1 : 1;

	while (n > 0 && out->len + STEP <= GUEST_READ_MAX) {
		n = read(fd, buf_reserve(out, STEP), STEP);
		buf_resize(out, out->len + (size_t)(n > 0 ? n : 0));
	}
	return n < 0 ? -1 : 0;
}

static int read_link(const char *path, struct buf *out)
{
	ssize_t n = readlink(path, buf_reserve(out, PATH_MAX), PATH_MAX);

	if (n < 0)
		return -1;
	buf_resize(out, (size_t)n);
	return 0;
}

static int try_connect(const char *port)
{
	AUTO_FD int sock = loopback_connect((uint16_t)strtoul(port, NULL, 10));

	return sock < 0 ? -1 : 0;
}

static int try_route(void)
{
	AUTO_FD int sock = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct sockaddr_in to = { .sin_family = AF_INET, .sin_port = htons(9) };

	inet_pton(AF_INET, "203.0.113.1", &to.sin_addr);
	return sock < 0 ? -1 : connect(sock, (struct sockaddr *)&to, sizeof to);
}

static void count_processes(struct buf *out)
{
	AUTO_PIDS struct pids all = { 0 };

	process_tree_all(&all);
	buf_printf(out, "%zu", all.count);
}

static bool is_unlinked(UNUSED pid_t pid, const char *link, const char *text, void *out)
{
	struct statfs fs;
	struct stat st;

	if (*text != '/' || statfs(link, &fs) < 0 || fs.f_type != V9FS_MAGIC)
		return false;
	/* gVisor's count of a directory's links can be 0 while it exists. */
	if (stat(link, &st) == 0 && !strstr(text, " (deleted)") &&
	    (st.st_nlink || (S_ISDIR(st.st_mode) && stat(text, &st) == 0)))
		return false;
	/* Its process runs on meanwhile, and may just have closed it. */
	AUTO_BUF struct buf again = { 0 };

	if (read_link(link, &again) < 0 || strcmp(buf_text(&again), text) != 0)
		return false;
	buf_puts(out, text);
	return true;
}

static void find_unlinked_directory(struct buf *out)
{
	AUTO_PIDS struct pids all = { 0 };

	process_tree_all(&all);
	for (size_t i = 0; i < all.count && !out->len; i++) {
		AUTO_FREE char *link = xasprintf("/proc/%d/cwd", all.items[i]);
		AUTO_BUF struct buf text = { 0 };

		if (read_link(link, &text) == 0)
			is_unlinked(all.items[i], link, buf_text(&text), out);
	}
}

static void list_mapped(struct buf *out)
{
	AUTO_PIDS struct pids all = { 0 };

	process_tree_all(&all);
	for (size_t i = 0; i < all.count && out->len < GUEST_READ_MAX / 2; i++) {
		AUTO_FREE char *path = xasprintf("/proc/%d/maps", all.items[i]);
		AUTO_BUF struct buf maps = { 0 };

		inspect_read(path, &maps);
		for (char *at = maps.data, *line; (line = strsep(&at, "\n"));) {
			const char *file = strstr(line, "xp ") ? strchr(line, '/') : NULL;
			AUTO_FREE char *entry = file ? xasprintf("%s\n", file) : NULL;

			if (entry && !strstr(buf_text(out), entry))
				buf_puts(out, entry);
		}
	}
}

static int inspect(const struct init *init, const struct guest_question *q, struct buf *text,
		   struct file_identity *identity)
{
	switch (q->kind) {
	case INSPECT_READ:
		return inspect_read(q->subject, text);
	case INSPECT_LINK:
		return read_link(q->subject, text);
	case INSPECT_IDENTITY:
		return file_identity_of(q->subject, identity);
	case INSPECT_CONNECT:
		return try_connect(q->subject);
	case INSPECT_ROUTE:
		return try_route();
	case INSPECT_CALLS:
		buf_puts(text, buf_text(&init->calls));
		break;
	case INSPECT_PROCESSES:
		count_processes(text);
		break;
	case INSPECT_UNLINKED:
		processes_holder(is_unlinked, text);
		find_unlinked_directory(text);
		break;
	case INSPECT_MAPPED:
		list_mapped(text);
		break;
	}
	return 0;
}

void inspect_answer(void *init, struct message *m)
{
	const struct guest_inspect *questions = m->body;
	struct guest_findings all = { xcalloc(questions->count + 1, sizeof *all.items), 0 };

	for (; all.count < questions->count; all.count++) {
		struct guest_finding *f = &all.items[all.count];
		AUTO_BUF struct buf text = { 0 };

		if (inspect(init, &questions->items[all.count], &text, &f->identity) < 0)
			f->error = errno;
		else
			f->text = xstrdup(buf_text(&text));
	}
	channel_reply(((struct init *)init)->host, m->call, MESSAGE_AT(guest_findings, &all));
	while (all.count)
		free(all.items[--all.count].text);
	free(all.items);
}

/* What runs inside, and which files and sockets it holds, from /proc. */
#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "backends/guest/init.h"
#include "backends/linux/process_tree.h"
#include "backends/net/socket_address.h"
#include "backends/tunnel/pod_channel.h"
#include "base/mem.h"

enum { STATE_LISTEN = 10 };

static void reply_processes(struct init *init, uint32_t call, const pid_t *pids, size_t count)
{
	AUTO_FREE struct guest_process *items = xcalloc(count + 1, sizeof *items);
	size_t found = 0;

	for (size_t i = 0; i < count && found < GUEST_PROCESSES_MAX; i++) {
		struct guest_process *p = &items[found];
		char status[4096];

		if (pids[i] <= 1 || !program_read(pids[i], "status", status, sizeof status))
			continue;
		p->program.pid = pids[i];
		program_describe(pids[i], &p->program);
		p->parent = (int)strtol(program_status(status, "PPid:").text, NULL, 10);
		p->memory_kb = (uint32_t)strtoul(program_status(status, "VmRSS:").text, NULL, 10);
		/* A zombie has no command, and nor has a thread of the kernel's. */
		if (*p->program.command)
			found++;
	}
	channel_reply(init->host, call, MESSAGE(guest_processes, items, found));
}

/* Of a terminal's session, and so bellglass's own. */
static bool is_leader(const struct init *init, pid_t pid)
{
	const struct task *task;

	LIST_FOREACH (task, &init->tasks, entry)
		if (task->pid == pid)
			return task->group != pid;
	return false;
}

void processes_list(void *init, struct message *m)
{
	AUTO_PIDS struct pids all = { 0 };
	size_t kept = 0;

	if (getpid() == 1)
		process_tree_all(&all);
	else
		process_tree_descendants(getpid(), &all);
	for (size_t i = 0; i < all.count; i++)
		if (!is_leader(init, all.items[i]))
			all.items[kept++] = all.items[i];
	reply_processes(init, m->call, all.items, kept);
}

static bool holds(pid_t pid, processes_match *match, void *arg)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/fd", pid);
	DIR *dir = opendir(path);
	bool found = false;

	if (!dir)
		return false;
	for (struct dirent *entry; !found && (entry = readdir(dir));) {
		AUTO_FREE char *link = xasprintf("%s/%s", path, entry->d_name);
		char text[PATH_MAX] = "";

		found = readlink(link, text, sizeof text - 1) > 0 && match(pid, link, text, arg);
	}
	closedir(dir);
	return found;
}

pid_t processes_holder(processes_match *match, void *arg)
{
	AUTO_PIDS struct pids all = { 0 };

	process_tree_all(&all);
	for (size_t i = all.count; i--;)
		if (holds(all.items[i], match, arg))
			return all.items[i];
	return 0;
}

struct open_files {
	const char *dir;
	struct guest_files found;
	size_t room;
};

static bool add_file(pid_t pid, UNUSED const char *link, const char *text, void *arg)
{
	struct open_files *o = arg;
	size_t length = strlen(o->dir);

	if (strncmp(text, o->dir, length) != 0 || text[length] != '/')
		return false;
	o->found.items = xgrow(o->found.items, &o->room, o->found.count, sizeof *o->found.items);
	struct guest_file *file = &o->found.items[o->found.count++];

	file->pid = pid;
	file->path = xstrdup(text + length + 1);
	program_read(pid, "comm", file->program, sizeof file->program);
	file->program[strcspn(file->program, "\n")] = '\0';
	return o->found.count == GUEST_FILES_MAX;
}

void processes_files(void *init, struct message *m)
{
	struct open_files o = { .dir = ((struct guest_list_files *)m->body)->dir };

	processes_holder(add_file, &o);
	channel_reply(((struct init *)init)->host, m->call, MESSAGE_AT(guest_files, &o.found));
	while (o.found.count)
		free(o.found.items[--o.found.count].path);
	free(o.found.items);
}

/* A line of /proc/net/tcp or the like. */
struct socket_line {
	struct endpoint local, remote;
	bool listens;
	char inode[24];
};

/* The kernel prints an address as its words in hexadecimal, then a colon and the port. */
static struct endpoint parse_endpoint(const char *text)
{
	size_t words = strcspn(text, ":") / 8;
	struct endpoint at = { 0 };

	if (words != 1 && words != 4)
		return at;
	at.address.s6_addr16[5] = 0xffff;
	for (size_t i = 0; i < words; i++) {
		char word[9] = "";

		memcpy(word, text + 8 * i, 8);
		at.address.s6_addr32[4 - words + i] = (uint32_t)strtoul(word, NULL, 16);
	}
	if (text[8 * words] == ':')
		at.port = (uint16_t)strtoul(text + 8 * words + 1, NULL, 16);
	return at;
}

/* Takes the next line that is a socket's. Those that are headings have no port. */
static bool next_socket(char **tables, struct socket_line *out)
{
	for (const char *line; (line = strsep(tables, "\n"));) {
		char local[40], remote[40], state[4];

		if (sscanf(line, "%*s %39s %39s %3s %*s %*s %*s %*s %*s %23s", local, remote, state,
			   out->inode) != 4)
			continue;
		out->local = parse_endpoint(local);
		out->remote = parse_endpoint(remote);
		out->listens = strtoul(state, NULL, 16) == STATE_LISTEN;
		if (out->local.port)
			return true;
	}
	return false;
}

static char *read_tables(bool tcp)
{
	AUTO_BUF struct buf four = { 0 }, six = { 0 };

	inspect_read(tcp ? "/proc/net/tcp" : "/proc/net/udp", &four);
	inspect_read(tcp ? "/proc/net/tcp6" : "/proc/net/udp6", &six);
	return xasprintf("%s\n%s", buf_text(&four), buf_text(&six));
}

static bool is_named(UNUSED pid_t pid, UNUSED const char *link, const char *text, void *wanted)
{
	return strcmp(text, wanted) == 0;
}

/* A VM's network changes the source port, so failing that, the destination has to do. */
void processes_who(void *init, struct message *m)
{
	const struct guest_who *asked = m->body;
	/* A pod's DNS queries reach the gate as streams, and only they have no destination. */
	bool query = ((struct init *)init)->pod && !asked->to_port;
	AUTO_FREE char *tables = read_tables(asked->tcp && !query);
	struct endpoint to = { .port = asked->to_port };
	struct socket_line line;
	char wanted[40] = "";

	memcpy(&to.address, asked->to, sizeof asked->to);
	for (char *at = tables; next_socket(&at, &line);) {
		if (strcmp(line.inode, "0") == 0 || line.listens)
			continue;
		if (line.local.port == asked->port || (to.port && endpoint_same(&line.remote, &to)))
			snprintf(wanted, sizeof wanted, "socket:[%s]", line.inode);
		if (line.local.port == asked->port)
			break;
	}
	pid_t holder = *wanted ? processes_holder(is_named, wanted) : 0;

	reply_processes(init, m->call, &holder, 1);
}

/* A pod's init listens there for what is to reach the gate. */
static bool leads_out(const struct init *init, const struct endpoint *at)
{
	return init->pod && ntohl(at->address.s6_addr32[3]) >> 16 == POD_NAMED4 >> 16;
}

static struct guest_ports listening(const struct init *init)
{
	AUTO_FREE char *tables = read_tables(true);
	struct guest_ports ports = { 0 };
	struct socket_line line;

	for (char *at = tables; next_socket(&at, &line);)
		if (line.listens && endpoint_loopback(&line.local) && !leads_out(init, &line.local))
			ports.bits[line.local.port / 8] |= (uint8_t)(1 << line.local.port % 8);
	return ports;
}

void processes_ports(void *init, struct message *m)
{
	struct guest_ports ports = listening(init);

	channel_reply(((struct init *)init)->host, m->call, MESSAGE_AT(guest_ports, &ports));
}

bool processes_ports_changed(struct init *init)
{
	struct guest_ports before = init->ports;

	init->ports = listening(init);
	return memcmp(before.bits, init->ports.bits, sizeof before.bits) != 0;
}

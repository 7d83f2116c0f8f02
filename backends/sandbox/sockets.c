/* The sandbox's sockets: who holds one, which listen, and connections to and from its loopback. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "backends/linux/program.h"
#include "backends/linux/watch.h"
#include "backends/net/socket_address.h"
#include "backends/sandbox/guest_channel.h"
#include "backends/sandbox/query.h"
#include "base/fd.h"
#include "base/mem.h"

enum { LOOKUP_MS = 500, STATE_LISTEN = 10 };

/* A line of /proc/net/tcp or the like. */
struct socket_line {
	struct endpoint local, remote;
	unsigned long state;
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

/* Reads the line after the one that *text is in. */
static bool next_socket(const char **text, struct socket_line *out)
{
	char line[192] = "", local[40] = "", remote[40] = "", state[4] = "";

	*text = strchr(*text, '\n');
	if (!*text || !*++*text)
		return false;
	memcpy(line, *text, strnlen(*text, sizeof line - 1));
	if (sscanf(line, "%*s %39s %39s %3s %*s %*s %*s %*s %*s %23s", local, remote, state,
		   out->inode) != 4)
		return false;
	out->local = parse_endpoint(local);
	out->remote = parse_endpoint(remote);
	out->state = strtoul(state, NULL, 16);
	return true;
}

static bool read_tables(struct sandbox *box, int protocol, struct query *tables)
{
	struct err ignored;

	query_ask(tables, LOOK_READ, protocol == IPPROTO_TCP ? "/proc/net/tcp" : "/proc/net/udp");
	query_ask(tables, LOOK_READ, protocol == IPPROTO_TCP ? "/proc/net/tcp6" : "/proc/net/udp6");
	return query_run(tables, box, LOOKUP_MS, &ignored) == 0;
}

static bool name_holder(struct sandbox *box, const char *inode, struct sandbox_program *out)
{
	AUTO_QUERY struct query owner = { 0 }, files = { 0 };
	struct err ignored;

	query_ask(&owner, LOOK_OWNER, inode);
	if (query_run(&owner, box, LOOKUP_MS, &ignored) < 0 || owner.items[0].error)
		return false;
	int pid = (int)strtol(buf_text(&owner.items[0].seen), NULL, 10);
	AUTO_FREE char *comm = xasprintf("/proc/%d/comm", pid);
	AUTO_FREE char *cmdline = xasprintf("/proc/%d/cmdline", pid);

	query_ask(&files, LOOK_READ, comm);
	query_ask(&files, LOOK_READ, cmdline);
	if (query_run(&files, box, LOOKUP_MS, &ignored) < 0 || files.items[0].error)
		return false;
	out->pid = pid;
	program_name(out, buf_text(&files.items[0].seen), buf_text(&files.items[1].seen),
		     files.items[1].seen.len);
	return true;
}

/* A VM's network changes the source port, so failing that, the destination has to do. */
static bool ask_guest(struct sandbox *box, int protocol, const struct endpoint *from,
		      const struct endpoint *to, struct sandbox_program *out)
{
	AUTO_QUERY struct query tables = { 0 };
	struct socket_line line, best = { .inode = "" };

	if (!read_tables(box, protocol, &tables))
		return false;
	for (size_t i = 0; i < tables.count; i++) {
		for (const char *at = buf_text(&tables.items[i].seen); next_socket(&at, &line);) {
			if (strcmp(line.inode, "0") == 0 || line.state == STATE_LISTEN)
				continue;
			if (line.local.port == from->port)
				return name_holder(box, line.inode, out);
			if (to && endpoint_same(&line.remote, to))
				best = line;
		}
	}
	return best.inode[0] && name_holder(box, best.inode, out);
}

bool sandbox_who(struct sandbox *box, int protocol, const struct sockaddr *from,
		 const struct sockaddr *to, struct sandbox_program *out)
{
	struct endpoint source, destination;

	*out = (struct sandbox_program){ 0 };
	if (!endpoint_of(from, &source))
		return false;
	return watch_recall(box->watch, protocol, source.port, out) ||
	       ask_guest(box, protocol, &source,
			 endpoint_of(to, &destination) ? &destination : NULL, out);
}

void sandbox_ports(struct sandbox *box, json_t *out)
{
	AUTO_QUERY struct query tables = { 0 };
	uint8_t skip[(UINT16_MAX + 1) / 8] = { 0 };
	struct socket_line line;
	struct port *own;

	if (!box->row->contains || !read_tables(box, IPPROTO_TCP, &tables))
		return;
	LIST_FOREACH (own, &box->guest_channel->ports, entry)
		if (own->number <= UINT16_MAX)
			skip[own->number / 8] |= (uint8_t)(1 << own->number % 8);
	for (size_t i = 0; i < tables.count; i++) {
		for (const char *at = buf_text(&tables.items[i].seen); next_socket(&at, &line);) {
			uint16_t port = line.local.port;

			if (line.state != STATE_LISTEN || !endpoint_loopback(&line.local) ||
			    skip[port / 8] & 1 << port % 8)
				continue;
			skip[port / 8] |= (uint8_t)(1 << port % 8);
			json_array_append_new(out, json_integer(port));
		}
	}
}

static int door_call(struct sandbox *box, enum frame_type type, uint32_t number, const char *path,
		     struct answer *answer, struct err *e)
{
	AUTO_BUF struct buf body = { 0 };

	wire_number(&body, number);
	wire_text(&body, path);
	if (guest_channel_call(box, type, &body, 4 * LOOKUP_MS, answer, e) < 0)
		return -1;
	if (answer->error && *path)
		return err_set(e, answer->error, "listen at %s in the sandbox", path);
	if (answer->error)
		return err_set(e, answer->error, "%s port %u in the sandbox",
			       type == FRAME_DIAL ? "connect to" : "listen on", number);
	return 0;
}

int sandbox_dial(struct sandbox *box, unsigned short port, struct err *e)
{
	AUTO_ANSWER struct answer answer = { 0 };

	if (door_call(box, FRAME_DIAL, port, "", &answer, e) < 0)
		return -1;
	if (!answer.fd_count)
		return err_set(e, EMFILE, "connect to port %u in the sandbox", port);
	return fd_take(&answer.fds[0]);
}

static int listen_at(struct sandbox *box, const struct port *wanted, const char *path,
		     struct err *e)
{
	AUTO_ANSWER struct answer answer = { 0 };

	if (door_call(box, FRAME_LISTEN, wanted->number, path, &answer, e) < 0)
		return -1;
	struct port *p = xmemdup(wanted, sizeof *p);

	LIST_INSERT_HEAD(&box->guest_channel->ports, p, entry);
	return 0;
}

int sandbox_listen(struct sandbox *box, unsigned short port, void (*accepted)(void *arg, int sock),
		   void *arg, struct err *e)
{
	return listen_at(box, &(struct port){ .number = port, .accepted = accepted, .arg = arg },
			 "", e);
}

int sandbox_listen_path(struct sandbox *box, const char *path,
			void (*accepted)(void *arg, int sock), void *arg, struct err *e)
{
	uint32_t number = UINT16_MAX + ++box->guest_channel->last_id;

	return listen_at(box, &(struct port){ .number = number, .accepted = accepted, .arg = arg },
			 path, e);
}

void sandbox_unlisten(struct sandbox *box, unsigned short port)
{
	struct port *p;

	LIST_FOREACH (p, &box->guest_channel->ports, entry)
		if (p->number == port)
			break;
	if (!p)
		return;
	LIST_REMOVE(p, entry);
	free(p);
	link_send(box->guest_channel->link, FRAME_UNLISTEN, port, NULL);
}

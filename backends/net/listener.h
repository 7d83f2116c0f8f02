/* The addresses inside a sandbox, and the sockets at which its network ends. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <sys/socket.h>

/* Inside, the sandbox's own addresses and the gate's. Any other but loopback leads to the gate. */
#define SANDBOX_GATE4 "192.0.0.1"
#define SANDBOX_SELF4 "192.0.0.2"
#define SANDBOX_GATE6 "fd62:656c:6c00::1"
#define SANDBOX_SELF6 "fd62:656c:6c00::2"

/* The /16 from which the gate gives an IPv4 address to each name that is looked up. */
enum { SANDBOX_NAMED4 = 0x1c120000 };

/* All are non-blocking. TCP and DNS come once for IPv4 and, if the kernel has it, once for IPv6. */
enum listener_kind {
	/*
	 * Listens for every TCP connection that is not to the sandbox itself, and for every one to
	 * port 53. SO_ORIGINAL_DST (level SOL_IP or SOL_IPV6, by family) says where it was going.
	 */
	LISTENER_TCP,
	/* Gets every datagram to port 53 of any address. Answer with sendto, to the sender. */
	LISTENER_DNS,
	/* Has a notice of every other datagram, which the kernel has refused: listener_refused. */
	LISTENER_UDP,
	/* Listens on the host's loopback for HTTP proxy clients, on a row with no boundary. */
	LISTENER_PROXY,
	/* Gets each connection of a sandbox on another machine: a listener_handed, with a socket.
	 */
	LISTENER_HANDED,
};
struct listener_handed {
	struct sockaddr_in from, to;
};
struct listener {
	enum listener_kind kind;
	int fd;
};

enum { LISTENERS_MAX = 5 };

struct listeners {
	struct listener items[LISTENERS_MAX];
	size_t count;
};
void listeners_add(struct listeners *list, enum listener_kind kind, int fd); /* Takes fd. */
void listeners_close(struct listeners *list);

/* Takes one notice from a LISTENER_UDP, with recv alone. False when none is left. */
bool listener_refused(int fd, struct sockaddr_storage *from, struct sockaddr_storage *to);

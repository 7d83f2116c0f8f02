#include "session/policy/address.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <ifaddrs.h>
#include <string.h>

#include "base/mem.h"
#include "base/text.h"

enum { LABEL_MAX = 63, NAME_LENGTH_MAX = 253 };

static const struct {
	const char *range, *kind;
} private_ranges[] = {
	{ "0.0.0.0/8", "reserved" },
	{ "10.0.0.0/8", "private" },
	{ "100.64.0.0/10", "carrier-grade" },
	{ "127.0.0.0/8", "loopback" },
	{ "169.254.0.0/16", "link-local" },
	{ "172.16.0.0/12", "private" },
	{ "192.0.0.0/24", "reserved" },
	{ "192.168.0.0/16", "private" },
	{ "198.18.0.0/15", "reserved" },
	{ "224.0.0.0/4", "multicast" },
	{ "240.0.0.0/4", "reserved" },
	{ "::1", "loopback" },
	{ "::/96", "reserved" },
	{ "::ffff:0:0:0/96", "reserved" },
	{ "64:ff9b:1::/48", "private" },
	{ "100::/64", "reserved" },
	{ "2001::/32", "reserved" },
	{ "fc00::/7", "private" },
	{ "fe80::/10", "link-local" },
	{ "fec0::/10", "private" },
	{ "ff00::/8", "multicast" },
};

static const uint8_t *bytes_of(const union address *a)
{
	return a->any.sa_family == AF_INET ? (const uint8_t *)&a->v4.sin_addr
					   : a->v6.sin6_addr.s6_addr;
}

static size_t bits_of(const union address *a)
{
	return a->any.sa_family == AF_INET ? 32 : 128;
}

/* The IPv4 address that an IPv6 one carries at that offset. */
static union address embedded(const union address *a, size_t offset)
{
	union address inner = { .v4 = { .sin_family = AF_INET, .sin_port = a->v6.sin6_port } };

	memcpy(&inner.v4.sin_addr, a->v6.sin6_addr.s6_addr + offset, 4);
	return inner;
}

void address_unmap(union address *a)
{
	if (a->any.sa_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&a->v6.sin6_addr))
		*a = embedded(a, 12);
}

bool address_parse(const char *text, int port, union address *out)
{
	memset(out, 0, sizeof *out);
	if (inet_pton(AF_INET, text, &out->v4.sin_addr) == 1) {
		out->v4.sin_family = AF_INET;
		out->v4.sin_port = htons((uint16_t)port);
		return true;
	}
	if (inet_pton(AF_INET6, text, &out->v6.sin6_addr) != 1)
		return false;
	out->v6.sin6_family = AF_INET6;
	out->v6.sin6_port = htons((uint16_t)port);
	address_unmap(out);
	return true;
}

bool address_is_literal(const char *host)
{
	return address_parse(host, 0, &(union address){ 0 });
}

struct address_text address_show(const union address *a)
{
	struct address_text shown = { "" };

	inet_ntop(a->any.sa_family, bytes_of(a), shown.text, sizeof shown.text);
	return shown;
}

struct endpoint address_as_endpoint(const union address *a)
{
	struct endpoint out = { .port = address_port(a) };

	memcpy(out.host, address_show(a).text, sizeof(struct address_text));
	return out;
}

int address_port(const union address *a)
{
	return ntohs(a->any.sa_family == AF_INET ? a->v4.sin_port : a->v6.sin6_port);
}

socklen_t address_size(const union address *a)
{
	return a->any.sa_family == AF_INET ? sizeof a->v4 : sizeof a->v6;
}

bool address_is_loopback(const union address *a)
{
	return a->any.sa_family == AF_INET ? bytes_of(a)[0] == 127
					   : IN6_IS_ADDR_LOOPBACK(&a->v6.sin6_addr);
}

bool address_names_loopback(const char *host)
{
	union address address;

	return !strcmp(host, "localhost") ||
	       (address_parse(host, 0, &address) && address_is_loopback(&address));
}

static bool same_prefix(const union address *a, const union address *b, size_t bits)
{
	if (a->any.sa_family != b->any.sa_family || memcmp(bytes_of(a), bytes_of(b), bits / 8) != 0)
		return false;
	return bits % 8 == 0 ||
	       (bytes_of(a)[bits / 8] ^ bytes_of(b)[bits / 8]) >> (8 - bits % 8) == 0;
}

bool address_within(const union address *a, const char *range)
{
	char text[INET6_ADDRSTRLEN + 4];
	union address base;

	if (!text_copy(text, sizeof text, range))
		return false;
	char *slash = strchr(text, '/');
	if (slash)
		*slash = '\0';
	if (!address_parse(text, 0, &base))
		return false;
	if (!slash)
		return same_prefix(a, &base, bits_of(&base));
	char *end;
	size_t bits = strtoul(slash + 1, &end, 10);
	return end > slash + 1 && !*end && bits <= bits_of(&base) && same_prefix(a, &base, bits);
}

/* An address that cannot be told from the host's own counts as one of them. */
static bool is_own(const union address *a)
{
	struct ifaddrs *list;
	bool own = false;

	if (getifaddrs(&list) < 0)
		return true;
	for (const struct ifaddrs *i = list; i && !own; i = i->ifa_next) {
		union address mine;

		if (!i->ifa_addr || i->ifa_addr->sa_family != a->any.sa_family)
			continue;
		memcpy(&mine, i->ifa_addr, address_size(a));
		own = same_prefix(a, &mine, bits_of(a));
	}
	freeifaddrs(list);
	return own;
}

const char *address_private(const union address *given)
{
	union address a = *given;

	address_unmap(&a);
	if (address_within(&a, "64:ff9b::/96"))
		a = embedded(&a, 12);
	for (size_t i = 0; i < COUNT(private_ranges); i++)
		if (address_within(&a, private_ranges[i].range))
			return private_ranges[i].kind;
	if (is_own(&a))
		return "this machine's own";
	if (address_within(&a, "2002::/16")) {
		union address inner = embedded(&a, 2);

		for (size_t i = 0; i < COUNT(private_ranges); i++)
			if (address_within(&inner, private_ranges[i].range))
				return private_ranges[i].kind;
	}
	return NULL;
}

static bool is_name(const char *name)
{
	struct in_addr number;
	size_t label = 0;

	for (const char *at = name; *at; at++) {
		if (*at == '.' && label == 0)
			return false;
		if (*at != '.' && !(*at >= 'a' && *at <= 'z') && !strchr("0123456789-_", *at))
			return false;
		label = *at == '.' ? 0 : label + 1;
		if (label > LABEL_MAX)
			return false;
	}
	/* An upstream proxy would read "0x7f.1" as an address. */
	return label > 0 && !inet_aton(name, &number);
}

bool address_host(const char *text, size_t size, char out[HOST_SIZE])
{
	union address literal;

	if (size > 0 && text[size - 1] == '.')
		size--;
	if (size == 0 || size > NAME_LENGTH_MAX || memchr(text, '\0', size))
		return false;
	for (size_t i = 0; i < size; i++)
		out[i] = (char)(text[i] >= 'A' && text[i] <= 'Z' ? text[i] + ('a' - 'A') : text[i]);
	out[size] = '\0';
	if (address_parse(out, 0, &literal))
		return text_copy(out, HOST_SIZE, address_show(&literal).text);
	return is_name(out);
}

bool address_endpoint(const char *text, size_t size, struct endpoint *out)
{
	bool bracketed = size > 0 && text[0] == '[';
	const char *end = text + size;
	const char *stop = memchr(text, bracketed ? ']' : ':', size);

	out->port = 0;
	if (!stop)
		return !bracketed && address_host(text, size, out->host);
	if (bracketed && !memchr(text, ':', (size_t)(stop - text)))
		return false;
	if (!address_host(text + bracketed, (size_t)(stop - text) - bracketed, out->host))
		return false;
	stop += bracketed;
	if (stop == end)
		return true;
	if (*stop != ':')
		return false;
	while (++stop < end) {
		if (!isdigit((unsigned char)*stop) || out->port > UINT16_MAX)
			return false;
		out->port = out->port * 10 + (*stop - '0');
	}
	return out->port > 0 && out->port <= UINT16_MAX;
}

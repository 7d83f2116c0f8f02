#include "session/gate/dns.h"

#include <arpa/nameser.h>
#include <stdio.h>
#include <string.h>

#include "base/mem.h"
#include "base/reader.h"
#include "base/text.h"

enum {
	FLAG_REPLY = 0x8000,
	FLAG_OPCODE = 0x7800,
	FLAG_AUTHORITATIVE = 0x0400,
	FLAG_RECURSE = 0x0100,
	FLAG_RECURSIVE = 0x0080,
	POINTER_TO_QUESTION = 0xc000 | NS_HFIXEDSZ,
	TTL_SECONDS = 60,
};

static const struct {
	uint16_t type;
	const char *name;
} records[] = {
	{ ns_t_a, "A" },     { ns_t_ns, "NS" }, { ns_t_cname, "CNAME" }, { ns_t_soa, "SOA" },
	{ ns_t_ptr, "PTR" }, { ns_t_mx, "MX" }, { ns_t_txt, "TXT" },     { ns_t_aaaa, "AAAA" },
	{ ns_t_srv, "SRV" }, { 65, "HTTPS" },   { ns_t_any, "ANY" },
};

static void put(struct dns_reply *out, const void *bytes, size_t size)
{
	memcpy(out->bytes + out->size, bytes, size);
	out->size += size;
}

static void put_words(struct dns_reply *out, const uint16_t *words, size_t count)
{
	for (size_t i = 0; i < count; i++)
		put(out, &(uint16_t){ htons(words[i]) }, 2);
}

/* A question has nothing before it to point at, so a compression pointer is an error. */
static void read_name(struct reader *r, char name[HOST_SIZE])
{
	size_t len = 0;

	for (;;) {
		struct reader label = reader_field(r, 1, NS_MAXLABEL);

		r->bad |= len + label.left + 2 > NS_MAXCDNAME;
		if (r->bad || label.left == 0)
			break;
		while (label.left > 0) {
			uint8_t c = reader_u8(&label);

			name[len++] = (char)(c > ' ' && c < 0x7f && c != '.' ? c : '?');
		}
		name[len++] = '.';
	}
	name[r->bad || len == 0 ? 0 : len - 1] = '\0';
}

static void name_record(struct dns_reply *out, uint16_t type)
{
	snprintf(out->record, sizeof out->record, "TYPE%u", type);
	for (size_t i = 0; i < COUNT(records); i++)
		if (records[i].type == type)
			text_copy(out->record, sizeof out->record, records[i].name);
}

static void put_address(struct dns_reply *out, struct synthetic *names, uint16_t type)
{
	uint16_t size = type == ns_t_a ? 4 : 16;
	union address a;

	if (strcmp(out->name, "localhost") == 0 || text_ends(out->name, ".localhost"))
		address_parse(type == ns_t_a ? "127.0.0.1" : "::1", 0, &a);
	else
		a = synthetic_address(names, out->name, type == ns_t_a ? AF_INET : AF_INET6);
	put_words(out, (uint16_t[]){ POINTER_TO_QUESTION, type, ns_c_in, 0, TTL_SECONDS, size }, 6);
	put(out, type == ns_t_a ? (void *)&a.v4.sin_addr : (void *)&a.v6.sin6_addr, size);
}

bool dns_answer(struct synthetic *names, bool ipv6, const uint8_t *query, size_t size,
		struct dns_reply *out)
{
	struct reader r = { .at = query, .left = size };
	uint16_t id = reader_u16(&r), flags = reader_u16(&r), questions = reader_u16(&r);
	char host[HOST_SIZE];

	*out = (struct dns_reply){ 0 };
	if (!reader_take(&r, 6) || flags & FLAG_REPLY)
		return false;
	struct reader question = r;
	read_name(&r, out->name);
	uint16_t type = reader_u16(&r), class = reader_u16(&r);
	uint16_t reply = (flags & (FLAG_OPCODE | FLAG_RECURSE)) | FLAG_REPLY | FLAG_RECURSIVE;

	if (flags & FLAG_OPCODE || questions != 1 || r.bad) {
		reply |= flags & FLAG_OPCODE ? ns_r_notimpl : ns_r_formerr;
		put_words(out, (uint16_t[]){ id, reply, 0, 0, 0, 0 }, 6);
		out->name[0] = '\0';
		return true;
	}
	bool exists = class == ns_c_in && address_host(out->name, strlen(out->name), host) &&
		      !address_is_literal(host) && !text_ends(host, ".arpa");
	bool answers = exists && (type == ns_t_a || (type == ns_t_aaaa && ipv6));

	reply |= FLAG_AUTHORITATIVE | (exists ? ns_r_noerror : ns_r_nxdomain);
	name_record(out, type);
	if (exists)
		text_copy(out->name, sizeof out->name, host);
	put_words(out, (uint16_t[]){ id, reply, 1, answers, 0, 0 }, 6);
	put(out, question.at, question.left - r.left);
	if (answers)
		put_address(out, names, type);
	return true;
}

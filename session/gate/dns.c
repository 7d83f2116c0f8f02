#include "session/gate/dns.h"

#include <arpa/nameser.h>
#include <stdio.h>
#include <string.h>

#include "base/mem.h"
#include "base/reader.h"
#include "base/strv.h"
#include "base/text.h"

enum {
	FLAG_REPLY = 0x8000,
	FLAG_OPCODE = 0x7800,
	FLAG_AUTHORITATIVE = 0x0400,
	FLAG_TRUNCATED = 0x0200,
	FLAG_RECURSE = 0x0100,
	FLAG_RECURSIVE = 0x0080,
	POINTER_TO_QUESTION = 0xc000 | NS_HFIXEDSZ,
	TTL_SECONDS = 60,
	SERVICE_MAX = 16, /* With its underscore (RFC 6335). */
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

/* Nothing may stand before it but a service and its protocol, which leave little room for data. */
static const char *owner_of(const char *name, uint16_t type)
{
	const char *protocol = name + strcspn(name, ".");

	if (type == ns_t_txt || type == ns_t_mx)
		return name;
	if (type != ns_t_srv || *name != '_' || protocol - name > SERVICE_MAX ||
	    !(text_starts(protocol, "._tcp.") || text_starts(protocol, "._udp.")))
		return "";
	return protocol + strlen("._tcp.");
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
	out->type = type;
	if (exists) {
		text_copy(out->name, sizeof out->name, host);
		text_copy(out->owner, sizeof out->owner, owner_of(host, type));
	}
	put_words(out, (uint16_t[]){ id, reply, 1, answers, 0, 0 }, 6);
	put(out, question.at, question.left - r.left);
	if (answers)
		put_address(out, names, type);
	return true;
}

void dns_query(const struct dns_reply *local, uint16_t id, struct buf *out)
{
	const uint16_t header[] = { id, FLAG_RECURSE, 1, 0, 0, 1 };
	AUTO_STRV struct strv labels = { 0 };

	for (size_t i = 0; i < COUNT(header); i++)
		buf_number(out, header[i], 2);
	strv_split(&labels, local->name, ".");
	for (size_t i = 0; i < labels.count; i++) {
		buf_number(out, strlen(labels.items[i]), 1);
		buf_puts(out, labels.items[i]);
	}
	buf_number(out, 0, 1);
	buf_number(out, local->type, 2);
	buf_number(out, ns_c_in, 2);
	/* An OPT record (RFC 6891), so that the answer may be long. */
	buf_number(out, ns_t_opt, 3);
	buf_number(out, DNS_UPSTREAM_MAX, 2);
	buf_number(out, 0, 6);
}

static void skip_record(struct reader *r)
{
	uint8_t label;

	while ((label = reader_u8(r)) > 0 && label <= NS_MAXLABEL)
		reader_take(r, label);
	reader_take(r, label ? 1 : 0); /* The rest of a pointer. */
	reader_take(r, NS_RRFIXEDSZ - 2);
	reader_field(r, 2, UINT16_MAX);
}

/* Only the answers are kept: the other sections would give real addresses for made-up ones. */
size_t dns_relay(const struct dns_reply *local, uint16_t id, uint8_t *response, size_t size,
		 size_t room)
{
	struct reader r = { .at = response, .left = size };
	uint16_t given = reader_u16(&r), flags = reader_u16(&r), questions = reader_u16(&r);
	uint16_t answers = reader_u16(&r);
	struct dns_reply header = { 0 };

	reader_take(&r, local->size - (size - r.left));
	for (uint16_t i = 0; i < answers && !r.bad; i++)
		skip_record(&r);
	if (r.bad || given != id || questions != 1 || !(flags & FLAG_REPLY))
		return 0;
	bool fits = size - r.left <= room;

	put(&header, local->bytes, 2);
	put_words(
		&header,
		(uint16_t[]){ fits ? flags : flags | FLAG_TRUNCATED, 1, fits ? answers : 0, 0, 0 },
		5);
	memcpy(response, local->bytes, local->size);
	memcpy(response, header.bytes, header.size);
	return fits ? size - r.left : local->size;
}

void dns_fail(struct dns_reply *local)
{
	local->bytes[3] |= ns_r_servfail;
}

/* What a client's first bytes say: its protocol, and the name that a TLS client asks for. */
#pragma once

#include <stdint.h>

#include "session/policy/address.h"

/* With this many bytes there is always a verdict. */
enum { SNIFF_MAX = 48 << 10 };

enum protocol {
	PROTOCOL_UNKNOWN, /* More bytes are needed. */
	PROTOCOL_OTHER,
	PROTOCOL_TLS,
	PROTOCOL_HTTP1,
	PROTOCOL_HTTP2,
	PROTOCOL_SSH,
	PROTOCOL_POSTGRES,
};

enum { ALPN_HTTP1 = 1, ALPN_HTTP2 = 2, ALPN_OTHER = 4 };

struct sniff {
	enum protocol protocol;
	bool textual;   /* Unknown so far, and not the start of a TLS record. */
	bool malformed; /* TLS, without a readable ClientHello. */
	unsigned alpn;
	char sni[HOST_SIZE];
	size_t method_at, method_size, target_at, target_size; /* Of HTTP/1, within the bytes. */
};

void sniff_bytes(const uint8_t *bytes, size_t size, struct sniff *out);

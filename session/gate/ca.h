/* The session's certificate authority. Its certificates pass `openssl verify -x509_strict`. */
#pragma once

#include <openssl/types.h>

#include "base/buf.h"

struct ca;

/* Has OpenSSL load what ca_new needs, which is most of its time, before the key has arrived. */
void ca_prepare(void);

/* The same key gives the same authority: what one signs, another's certificate verifies. */
struct ca *ca_new(const unsigned char key[32]);

void ca_pem(const struct ca *ca, struct buf *out);

/* A server certificate for a name or an address, and its key. Borrowed until the next call. */
X509 *ca_issue(struct ca *ca, const char *host, EVP_PKEY **key);

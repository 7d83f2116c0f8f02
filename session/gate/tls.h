/* Both ends of a terminated connection. Each piece of OpenSSL is set up when it is first needed. */
#pragma once

#include <openssl/bio.h>

#include "session/gate/ca.h"
#include "session/sockets/bufsock.h"

struct tls {
	const char *roots; /* PEM, beside the system's. */
	struct ca *ca;
	SSL_CTX *server, *client;
	BIO_METHOD *method;
	bool has_bundle;
};

/* Reads OpenSSL's configuration never, and so needs no file. Call it before anything else. */
void tls_init(void);

/* The paths that the system's roots are read from, NULL-ended. */
extern const char *const tls_root_paths[];

/* Answers a client's handshake as host. `alpn` is the one ALPN_ value to agree to. */
bool tls_accept(struct tls *t, struct bufsock *w, const char *host, unsigned alpn);

/* Starts a handshake that only host's certificate completes. `alpn` holds the values to offer. */
bool tls_connect(struct tls *t, struct bufsock *w, const char *host, unsigned alpn);

/*
 * Adds the system's bundle file, which takes tens of ms and so waits until a certificate has failed
 * without it.
 */
void tls_trust_bundle(struct tls *t);

bool tls_established(const struct bufsock *w);
bool tls_speaks_http2(const struct bufsock *w);

/* Why a handshake failed. *certificate says whether the peer's was at fault. */
const char *tls_failure(const struct bufsock *w, bool *certificate);

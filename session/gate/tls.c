#include "session/gate/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <string.h>

#include "base/mem.h"
#include "session/gate/sniff.h"

enum { RECORD = 16 << 10 };

const char *const tls_root_paths[] = {
	"/etc/ssl",
	"/etc/pki",
	"/etc/ca-certificates",
	"/usr/share/ca-certificates",
	"/usr/local/share/ca-certificates",
	"/usr/lib/ssl",
	NULL,
};

static const char http1[] = "\x08http/1.1", http2[] = "\x02h2", both[] = "\x02h2\x08http/1.1";

static void fail_tls(struct bufsock *w)
{
	w->tls_error = ERR_peek_last_error();
	ERR_clear_error();
	w->broken |= !w->ended;
	w->ended = w->deaf = true;
}

static void decrypt(struct bufsock *w)
{
	char plain[RECORD];
	int got;

	while ((got = SSL_read(w->ssl, plain, sizeof plain)) > 0)
		evbuffer_add(w->in, plain, (size_t)got);
	int cause = SSL_get_error(w->ssl, got);
	if (cause == SSL_ERROR_ZERO_RETURN)
		w->ended = true;
	else if (cause != SSL_ERROR_WANT_READ)
		fail_tls(w);
}

static void encrypt_out(struct bufsock *w)
{
	size_t left;

	if (w->deaf || !SSL_is_init_finished(w->ssl))
		return;
	while ((left = evbuffer_get_length(w->out)) > 0) {
		int size = left < RECORD ? (int)left : RECORD;

		if (SSL_write(w->ssl, evbuffer_pullup(w->out, size), size) != size) {
			fail_tls(w);
			return;
		}
		evbuffer_drain(w->out, (size_t)size);
	}
	if (w->finishing && !(SSL_get_shutdown(w->ssl) & SSL_SENT_SHUTDOWN)) {
		SSL_shutdown(w->ssl);
		ERR_clear_error();
	}
}

static void release(struct bufsock *w)
{
	SSL_free(w->ssl);
}

static int bio_read(BIO *bio, char *bytes, int size)
{
	struct bufsock *w = BIO_get_data(bio);
	int got = evbuffer_remove(w->sealed_in, bytes, (size_t)size);

	BIO_clear_retry_flags(bio);
	if (got > 0)
		return got;
	BIO_set_retry_read(bio);
	return -1;
}

static int bio_write(BIO *bio, const char *bytes, int size)
{
	struct bufsock *w = BIO_get_data(bio);

	return evbuffer_add(w->sealed_out, bytes, (size_t)size) == 0 ? size : -1;
}

static long bio_control(UNUSED BIO *bio, int command, UNUSED long number, UNUSED void *pointer)
{
	return command == BIO_CTRL_FLUSH;
}

static BIO_METHOD *new_method(void)
{
	BIO_METHOD *method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "bufsock");

	if (!method)
		abort();
	BIO_meth_set_read(method, bio_read);
	BIO_meth_set_write(method, bio_write);
	BIO_meth_set_ctrl(method, bio_control);
	return method;
}

/* Takes ssl. */
static void secure(struct bufsock *w, SSL *ssl, const BIO_METHOD *method)
{
	static const struct bufsock_cipher cipher = { decrypt, encrypt_out, release };
	BIO *bio = BIO_new(method);

	if (!bio)
		abort();
	BIO_set_data(bio, w);
	BIO_set_init(bio, 1);
	SSL_set_bio(ssl, bio, bio);
	w->ssl = ssl;
	bufsock_secure(w, &cipher);
}

void tls_init(void)
{
	OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, NULL);
}

static SSL_CTX *new_context(struct tls *t, const SSL_METHOD *method)
{
	SSL_CTX *context = SSL_CTX_new(method);

	if (!context)
		return NULL;
	if (!t->method)
		t->method = new_method();
	SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
	SSL_CTX_set_security_level(context, 2);
	SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
	SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
	SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
	return context;
}

static int choose_protocol(SSL *ssl, const unsigned char **out, unsigned char *size,
			   const unsigned char *offered, unsigned offered_size, UNUSED void *arg)
{
	const unsigned char *ours = SSL_get_app_data(ssl);

	if (SSL_select_next_proto((unsigned char **)out, size, ours, ours[0] + 1U, offered,
				  offered_size) != OPENSSL_NPN_NEGOTIATED)
		return SSL_TLSEXT_ERR_NOACK;
	return SSL_TLSEXT_ERR_OK;
}

static SSL_CTX *server_context(struct tls *t)
{
	if (t->server || !(t->server = new_context(t, TLS_server_method())))
		return t->server;
	SSL_CTX_set_options(t->server, SSL_OP_NO_TICKET);
	SSL_CTX_set_num_tickets(t->server, 0);
	SSL_CTX_set_alpn_select_cb(t->server, choose_protocol, NULL);
	return t->server;
}

static void trust_extras(SSL_CTX *context, const char *pem)
{
	BIO *bio = BIO_new_mem_buf(pem, -1);

	while (bio && BIO_pending(bio) > 0) {
		X509 *root = PEM_read_bio_X509(bio, NULL, NULL, NULL);

		if (root)
			X509_STORE_add_cert(SSL_CTX_get_cert_store(context), root);
		X509_free(root);
	}
	BIO_free(bio);
}

static SSL_CTX *client_context(struct tls *t)
{
	if (t->client || !(t->client = new_context(t, TLS_client_method())))
		return t->client;
	SSL_CTX_set_verify(t->client, SSL_VERIFY_PEER, NULL);
	/* As in curl, a company's intermediate certificate is as good an anchor as its root. */
	X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(t->client), X509_V_FLAG_PARTIAL_CHAIN);
	/* A folder of hashed names is read one certificate at a time. */
	SSL_CTX_load_verify_dir(t->client, "/etc/ssl/certs");
	trust_extras(t->client, t->roots);
	ERR_clear_error();
	return t->client;
}

void tls_trust_bundle(struct tls *t)
{
	if (t->has_bundle)
		return;
	t->has_bundle = true;
	SSL_CTX_set_default_verify_file(t->client);
	ERR_clear_error();
}

static bool give_up(SSL *ssl)
{
	SSL_free(ssl);
	ERR_clear_error();
	return false;
}

bool tls_accept(struct tls *t, struct bufsock *w, const char *host, unsigned alpn)
{
	EVP_PKEY *key = NULL;
	X509 *leaf = ca_issue(t->ca, host, &key);
	SSL *ssl = leaf && server_context(t) ? SSL_new(t->server) : NULL;

	if (!ssl || !SSL_use_certificate(ssl, leaf) || !SSL_use_PrivateKey(ssl, key))
		return give_up(ssl);
	SSL_set_app_data(ssl, alpn == ALPN_HTTP2 ? http2 : http1);
	SSL_set_accept_state(ssl);
	ERR_clear_error();
	secure(w, ssl, t->method);
	return true;
}

static bool expect_host(SSL *ssl, const char *host)
{
	if (address_is_literal(host))
		return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host);
	SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
	return SSL_set1_host(ssl, host) && SSL_set_tlsext_host_name(ssl, host);
}

bool tls_connect(struct tls *t, struct bufsock *w, const char *host, unsigned alpn)
{
	const char *offer = !(alpn & ALPN_HTTP2) ? http1 : alpn & ALPN_HTTP1 ? both : http2;
	SSL *ssl = client_context(t) ? SSL_new(t->client) : NULL;

	if (!ssl || !expect_host(ssl, host))
		return give_up(ssl);
	if (alpn && SSL_set_alpn_protos(ssl, (const unsigned char *)offer, (unsigned)strlen(offer)))
		return give_up(ssl);
	SSL_set_connect_state(ssl);
	secure(w, ssl, t->method);
	return true;
}

bool tls_established(const struct bufsock *w)
{
	return w->ssl && SSL_is_init_finished(w->ssl);
}

bool tls_speaks_http2(const struct bufsock *w)
{
	const unsigned char *name;
	unsigned size;

	SSL_get0_alpn_selected(w->ssl, &name, &size);
	return size == 2 && memcmp(name, "h2", 2) == 0;
}

const char *tls_failure(const struct bufsock *w, bool *certificate)
{
	long verdict = SSL_get_verify_result(w->ssl);
	const char *reason = w->tls_error ? ERR_reason_error_string(w->tls_error) : NULL;

	*certificate = verdict != X509_V_OK;
	if (*certificate)
		return X509_verify_cert_error_string(verdict);
	return reason ? reason : "the connection was closed";
}

#include "session/gate/ca.h"

#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/param_build.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>
#include <sodium.h>
#include <string.h>

#include "base/dict.h"
#include "base/mem.h"
#include "session/policy/address.h"

enum { CACHED = 64, POINT_SIZE = 65, DAY = 86400, CA_DAYS = 3650, LEAF_DAYS = 390, CN_MAX = 64 };

struct ca {
	EVP_PKEY *key, *leaf_key;
	X509 *certificate;
	struct dict leaves; /* By host. */
};

struct extension {
	int nid;
	const char *value;
};

static bool public_point(const BIGNUM *scalar, unsigned char out[POINT_SIZE])
{
	EC_GROUP *group = EC_GROUP_new_by_curve_name(NID_X9_62_prime256v1);
	EC_POINT *point = group ? EC_POINT_new(group) : NULL;
	bool ok = point && EC_POINT_mul(group, point, scalar, NULL, NULL, NULL) &&
		  EC_POINT_point2oct(group, point, POINT_CONVERSION_UNCOMPRESSED, out, POINT_SIZE,
				     NULL) == POINT_SIZE;

	EC_POINT_free(point);
	EC_GROUP_free(group);
	return ok;
}

static EVP_PKEY *key_from(const unsigned char bytes[32], unsigned char point[POINT_SIZE])
{
	BIGNUM *scalar = BN_bin2bn(bytes, 32, NULL);
	OSSL_PARAM_BLD *build = OSSL_PARAM_BLD_new();
	EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, "EC", NULL);
	OSSL_PARAM *params = NULL;
	EVP_PKEY *key = NULL;

	if (scalar && build && context && public_point(scalar, point) &&
	    OSSL_PARAM_BLD_push_utf8_string(build, OSSL_PKEY_PARAM_GROUP_NAME, "prime256v1", 0) &&
	    OSSL_PARAM_BLD_push_BN(build, OSSL_PKEY_PARAM_PRIV_KEY, scalar) &&
	    OSSL_PARAM_BLD_push_octet_string(build, OSSL_PKEY_PARAM_PUB_KEY, point, POINT_SIZE))
		params = OSSL_PARAM_BLD_to_param(build);
	if (params && EVP_PKEY_fromdata_init(context) > 0)
		EVP_PKEY_fromdata(context, &key, EVP_PKEY_KEYPAIR, params);
	OSSL_PARAM_free(params);
	EVP_PKEY_CTX_free(context);
	OSSL_PARAM_BLD_free(build);
	BN_clear_free(scalar);
	return key;
}

/* X509_set_pubkey would set up all of OpenSSL's encoders and decoders, at start-up. */
static bool set_point(X509 *x, const unsigned char point[POINT_SIZE])
{
	unsigned char *copy = OPENSSL_memdup(point, POINT_SIZE);

	if (copy && X509_PUBKEY_set0_param(X509_get_X509_PUBKEY(x),
					   OBJ_nid2obj(NID_X9_62_id_ecPublicKey), V_ASN1_OBJECT,
					   OBJ_nid2obj(NID_X9_62_prime256v1), copy, POINT_SIZE))
		return true;
	OPENSSL_free(copy);
	return false;
}

static bool add_name(X509 *x, const char *part, const char *text)
{
	return X509_NAME_add_entry_by_txt(X509_get_subject_name(x), part, MBSTRING_ASC,
					  (const unsigned char *)text, -1, -1, 0);
}

/* It starts a day early, for guests whose clocks lag. */
static bool describe(X509 *x, const char *name, long days)
{
	uint64_t serial;

	randombytes_buf(&serial, sizeof serial);
	return X509_set_version(x, X509_VERSION_3) &&
	       ASN1_INTEGER_set_uint64(X509_get_serialNumber(x), serial >> 1 | 1) &&
	       X509_gmtime_adj(X509_getm_notBefore(x), -DAY) &&
	       X509_gmtime_adj(X509_getm_notAfter(x), days * DAY) &&
	       add_name(x, "O", "bellglass") && (strlen(name) > CN_MAX || add_name(x, "CN", name));
}

static bool sign(X509 *x, X509 *issuer, EVP_PKEY *key, const struct extension *extensions)
{
	X509V3_CTX context;
	bool ok = X509_set_issuer_name(x, X509_get_subject_name(issuer));

	X509V3_set_ctx(&context, issuer, x, NULL, NULL, 0);
	for (; ok && extensions->nid; extensions++) {
		X509_EXTENSION *made =
			X509V3_EXT_nconf_nid(NULL, &context, extensions->nid, extensions->value);

		ok = made && X509_add_ext(x, made, -1);
		X509_EXTENSION_free(made);
	}
	return ok && X509_sign(x, key, EVP_sha256()) > 0;
}

void ca_prepare(void)
{
	EVP_KEYMGMT_free(EVP_KEYMGMT_fetch(NULL, "EC", NULL));
	EVP_SIGNATURE_free(EVP_SIGNATURE_fetch(NULL, "ECDSA", NULL));
	EVP_MD_free(EVP_MD_fetch(NULL, "SHA256", NULL));
	RAND_get0_private(NULL);
}

struct ca *ca_new(const unsigned char key[32])
{
	static const struct extension extensions[] = {
		{ NID_basic_constraints, "critical,CA:TRUE,pathlen:0" },
		{ NID_key_usage, "critical,keyCertSign,cRLSign" },
		{ NID_subject_key_identifier, "hash" },
		{ 0 },
	};
	struct ca *ca = xcalloc(1, sizeof *ca);
	unsigned char point[POINT_SIZE] = { 0 };
	char tag[9];

	ca->key = key_from(key, point);
	ca->certificate = X509_new();
	AUTO_FREE char *name =
		xasprintf("bellglass session %s", sodium_bin2hex(tag, sizeof tag, point + 1, 4));
	if (ca->key && ca->certificate && describe(ca->certificate, name, CA_DAYS) &&
	    set_point(ca->certificate, point) &&
	    sign(ca->certificate, ca->certificate, ca->key, extensions))
		return ca;
	X509_free(ca->certificate);
	EVP_PKEY_free(ca->key);
	free(ca);
	return NULL;
}

void ca_pem(const struct ca *ca, struct buf *out)
{
	BIO *bio = BIO_new(BIO_s_mem());
	char *text;

	if (bio && PEM_write_bio_X509(bio, ca->certificate)) {
		long size = BIO_get_mem_data(bio, &text);

		buf_add(out, text, (size_t)size);
	}
	BIO_free(bio);
}

static X509 *make_leaf(struct ca *ca, const char *host)
{
	AUTO_FREE char *alternative =
		xasprintf("%s:%s", address_is_literal(host) ? "IP" : "DNS", host);
	const struct extension extensions[] = {
		{ NID_basic_constraints, "critical,CA:FALSE" },
		{ NID_key_usage, "critical,digitalSignature" },
		{ NID_ext_key_usage, "serverAuth" },
		{ NID_subject_alt_name, alternative },
		{ NID_subject_key_identifier, "hash" },
		{ NID_authority_key_identifier, "keyid:always" },
		{ 0 },
	};
	X509 *x = X509_new();

	if (x && describe(x, host, LEAF_DAYS) && X509_set_pubkey(x, ca->leaf_key) &&
	    sign(x, ca->certificate, ca->key, extensions))
		return x;
	X509_free(x);
	return NULL;
}

X509 *ca_issue(struct ca *ca, const char *host, EVP_PKEY **key)
{
	if (!ca->leaf_key && !(ca->leaf_key = EVP_EC_gen("P-256")))
		return NULL;
	*key = ca->leaf_key;
	X509 *leaf = dict_value(&ca->leaves, host);

	if (leaf || !(leaf = make_leaf(ca, host)))
		return leaf;
	if (ca->leaves.count == CACHED) {
		X509_free(ca->leaves.first->value);
		dict_remove(&ca->leaves, ca->leaves.first->key);
	}
	dict_add(&ca->leaves, host)->value = leaf;
	return leaf;
}

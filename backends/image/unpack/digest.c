#include <openssl/evp.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>

#include "backends/image/unpack/private.h"
#include "base/fd.h"
#include "base/text.h"

enum { CHUNK = 64 << 10 };

static int feed_file(EVP_MD_CTX *hash, int fd, struct err *e)
{
	char chunk[CHUNK];
	ssize_t size;

	for (off_t at = 0; (size = pread(fd, chunk, sizeof chunk, at)) > 0; at += size)
		EVP_DigestUpdate(hash, chunk, (size_t)size);
	return size < 0 ? err_set(e, errno, "read") : 0;
}

static int feed_decompressed(EVP_MD_CTX *hash, int fd, struct err *e)
{
	struct archive *a = layer_open(fd, false, e);
	struct archive_entry *entry;
	char chunk[CHUNK];
	la_ssize_t size = 0;

	if (!a)
		return -1;
	if (archive_read_next_header(a, &entry) == ARCHIVE_OK)
		while ((size = archive_read_data(a, chunk, sizeof chunk)) > 0)
			EVP_DigestUpdate(hash, chunk, (size_t)size);
	archive_read_free(a);
	return size < 0 ? err_set(e, 0, "its compression is damaged") : 0;
}

int digest_of(int fd, const char *like, bool decompress, struct digest *out, struct err *e)
{
	bool wide = text_starts(like, "sha512:");
	EVP_MD_CTX *hash = EVP_MD_CTX_new();
	unsigned char sum[EVP_MAX_MD_SIZE];
	unsigned size = 0;
	int result;

	if (!hash || !EVP_DigestInit_ex(hash, wide ? EVP_sha512() : EVP_sha256(), NULL))
		result = err_set(e, 0, "OpenSSL offers no SHA-2");
	else
		result = decompress ? feed_decompressed(hash, fd, e) : feed_file(hash, fd, e);
	if (result == 0)
		EVP_DigestFinal_ex(hash, sum, &size);
	EVP_MD_CTX_free(hash);

	size_t head = (size_t)snprintf(out->text, sizeof out->text, wide ? "sha512:" : "sha256:");

	sodium_bin2hex(out->text + head, sizeof out->text - head, sum, size);
	return result;
}

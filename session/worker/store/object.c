#include "session/worker/store/object.h"

#include <git2/global.h>
#include <git2/object.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/fd.h"
#include "base/mem.h"
#include "session/worker/store/progress.h"

struct oid_text oid_show(const git_oid *oid)
{
	struct oid_text out;

	git_oid_tostr(out.text, sizeof out.text, oid);
	return out;
}

bool oid_parse(const char *text, git_oid *out)
{
	return text && strspn(text, "0123456789abcdef") >= OID_DIGITS &&
	       git_oid_fromstrn(out, text, OID_DIGITS) == 0;
}

int oid_compare(const void *a, const void *b)
{
	return memcmp(a, b, OID_BYTES);
}

void object_need_libgit2(void)
{
	static bool started;

	started = started || git_libgit2_init() > 0;
}

void object_hash_begin(SHA_CTX *hash, git_object_t type, uint64_t size)
{
	char head[48];
	int len = snprintf(head, sizeof head, "%s %" PRIu64, git_object_type2string(type), size);

	progress_note();
	SHA1_Init(hash);
	SHA1_Update(hash, head, (size_t)len + 1);
}

git_oid object_hash(git_object_t type, const void *bytes, size_t size)
{
	SHA_CTX hash;
	git_oid oid;

	object_hash_begin(&hash, type, size);
	SHA1_Update(&hash, bytes, size);
	SHA1_Final(oid.id, &hash);
	return oid;
}

int object_hash_file(int fd, uint64_t size, object_sink *sink, void *arg, git_oid *out,
		     struct err *e)
{
	AUTO_FREE char *chunk = xreallocarray(NULL, OBJECT_CHUNK, 1);
	SHA_CTX hash;

	object_hash_begin(&hash, GIT_OBJECT_BLOB, size);
	for (uint64_t at = 0; at < size;) {
		ssize_t got = pread(fd, chunk, MIN(size - at, OBJECT_CHUNK), (off_t)at);

		if (got <= 0)
			return err_set(e, got < 0 ? errno : EAGAIN, "read");
		progress_note();
		SHA1_Update(&hash, chunk, (size_t)got);
		if (sink && sink(arg, chunk, (size_t)got, e) < 0)
			return -1;
		at += (uint64_t)got;
	}
	SHA1_Final(out->id, &hash);
	return 0;
}

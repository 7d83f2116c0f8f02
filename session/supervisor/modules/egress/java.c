#include "session/supervisor/modules/egress/java.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sha1.h>
#include <string.h>
#include <sys/stat.h>

#include "base/base64.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"

enum { STORE_MAX = 16 << 20, COUNT_AT = 8, HEADER = 12, TRUSTED_ENTRY = 2 };

/* JKS, which every JDK reads whatever its default format is: the magic number and version 2. */
static const char empty_store[HEADER] = "\xfe\xed\xfe\xed\0\0\0\2\0\0\0";

static bool is_ours(const struct session *s, const struct mount *m)
{
	return m->source && paths_within(m->source, s->plan.scratch) &&
	       text_starts(paths_last(m->source), "cacerts-");
}

static int plan_store(struct session *s, const char *home, const char *below, struct err *e)
{
	AUTO_FREE char *given = home ? xasprintf("%s/%s", home, below) : NULL;
	AUTO_FREE char *store = given ? realpath(given, NULL) : NULL;
	AUTO_STRV struct strv writable = { 0 };

	launch_writable(&s->plan, &writable);
	if (!store || paths_within_any(store, &writable) || paths_within_any(given, &writable) ||
	    access(store, R_OK) < 0)
		return 0;
	for (size_t i = 0; i < s->plan.mount_count; i++)
		if (strcmp(s->plan.mounts[i].target, store) == 0)
			return 0;
	AUTO_FREE char *copy = xasprintf("%s/cacerts-%zu", s->plan.scratch, s->plan.mount_count);
	AUTO_FD int fd = open(copy, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
	if (fd < 0 || fchmod(fd, 0644) < 0)
		return err_set(e, errno, "make %s", copy);
	launch_mount(&s->plan, MOUNT_RO, ROLE_SESSION, copy, store);
	return 0;
}

int java_plan(struct session *s, struct err *e)
{
	if (!backend_contains(s->row))
		return 0;
	AUTO_FREE char *found = launch_find_program(&s->plan, "java");
	AUTO_FREE char *program = found ? realpath(found, NULL) : NULL;
	AUTO_FREE char *bin = program ? paths_parent(program) : NULL;
	if (plan_store(s, "/etc", "ssl/certs/java/cacerts", e) < 0 ||
	    plan_store(s, getenv("JAVA_HOME"), "lib/security/cacerts", e) < 0)
		return -1;
	return plan_store(s, bin, "../lib/security/cacerts", e);
}

static void put_text(struct buf *out, const char *text)
{
	buf_number(out, strlen(text), 2);
	buf_puts(out, text);
}

static void add_certificate(struct buf *store, const struct buf *der)
{
	uint32_t count;

	memcpy(&count, store->data + COUNT_AT, sizeof count);
	AUTO_FREE char *alias = xasprintf("bellglass-%u", ntohl(count));
	count = htonl(ntohl(count) + 1);
	memcpy(store->data + COUNT_AT, &count, sizeof count);
	buf_number(store, TRUSTED_ENTRY, 4);
	put_text(store, alias);
	buf_number(store, 0, 8); /* When it was added. */
	put_text(store, "X.509");
	buf_number(store, der->len, 4);
	buf_add(store, der->data, der->len);
}

static int add_file(struct buf *store, const char *path, struct err *e)
{
	AUTO_BUF struct buf pem = { 0 }, encoded = { 0 };
	char *rest;

	if (file_read(AT_FDCWD, path, STORE_MAX, &pem, e) < 0)
		return -1;
	for (char *line = pem.data ? strtok_r(pem.data, "\r\n", &rest) : NULL; line;
	     line = strtok_r(NULL, "\r\n", &rest)) {
		AUTO_BUF struct buf der = { 0 };

		if (strcmp(line, "-----END CERTIFICATE-----") == 0 &&
		    base64_decode(&der, buf_text(&encoded)) && der.len > 0)
			add_certificate(store, &der);
		if (text_starts(line, "-----"))
			buf_free(&encoded);
		else
			buf_puts(&encoded, line);
	}
	return 0;
}

/* The digest starts from every trust store's password, in UTF-16, and a fixed phrase. */
static void add_digest(struct buf *store)
{
	static const uint8_t salt[] = "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite";
	unsigned char digest[SHA1_DIGEST_LENGTH];
	SHA1_CTX state;

	SHA1Init(&state);
	SHA1Update(&state, salt, sizeof salt - 1);
	SHA1Update(&state, (const uint8_t *)store->data, store->len);
	SHA1Final(digest, &state);
	buf_add(store, digest, sizeof digest);
}

/* A JKS store keeps what the user has added to it. Another kind gives way to the system's roots. */
static int fill_store(const struct mount *m, const char *whole, const char *extra, struct err *e)
{
	AUTO_BUF struct buf store = { 0 };

	if (file_read(AT_FDCWD, m->target, STORE_MAX, &store, e) < 0)
		return -1;
	bool kept = store.len >= HEADER + SHA1_DIGEST_LENGTH &&
		    memcmp(store.data, empty_store, COUNT_AT) == 0;
	buf_resize(&store, kept ? store.len - SHA1_DIGEST_LENGTH : 0);
	if (!kept)
		buf_add(&store, empty_store, HEADER);
	if (add_file(&store, kept ? extra : whole, e) < 0)
		return -1;
	add_digest(&store);
	/* Not O_TRUNC, after which ext4 writes the file to the disk at once. */
	AUTO_FD int fd = open(m->source, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0 || fd_write_all(fd, store.data, store.len) < 0 ||
	    ftruncate(fd, (off_t)store.len) < 0)
		return err_set(e, errno, "write %s", m->source);
	return 0;
}

int java_fill(const struct session *s, const char *whole, const char *extra, struct err *e)
{
	for (size_t i = 0; i < s->plan.mount_count; i++)
		if (is_ours(s, &s->plan.mounts[i]) &&
		    fill_store(&s->plan.mounts[i], whole, extra, e) < 0)
			return -1;
	return 0;
}

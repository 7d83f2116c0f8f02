#include "session/supervisor/modules/egress/bundle.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"
#include "session/supervisor/modules/egress/java.h"

enum { BUNDLE_MAX = 16 << 20, ROOTS_MAX = 4 << 20 };

#define INSIDE "/run/bellglass/ca"
#define WHOLE "bundle.pem"
#define EXTRA "extra.pem"

static const char *const system_bundles[] = {
	"/etc/ssl/certs/ca-certificates.crt",
	"/etc/pki/tls/certs/ca-bundle.crt",
	"/etc/ssl/ca-bundle.pem",
	"/etc/ssl/cert.pem",
};

static const struct {
	const char *name, *file;
} variables[] = {
	{ "SSL_CERT_FILE", WHOLE },
	{ "CURL_CA_BUNDLE", WHOLE },
	{ "REQUESTS_CA_BUNDLE", WHOLE },
	{ "PIP_CERT", WHOLE },
	{ "GIT_SSL_CAINFO", WHOLE },
	{ "CARGO_HTTP_CAINFO", WHOLE },
	{ "AWS_CA_BUNDLE", WHOLE },
	{ "NIX_SSL_CERT_FILE", WHOLE },
	{ "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", WHOLE },
	{ "NODE_EXTRA_CA_CERTS", EXTRA },
	{ "DENO_CERT", EXTRA },
};

/* Certificates alone: the file may hold a key too, and this text goes into the sandbox. */
static int add_roots(struct buf *roots, const char *path, struct err *e)
{
	static const char begin[] = "-----BEGIN CERTIFICATE-----",
			  end[] = "-----END CERTIFICATE-----";
	AUTO_BUF struct buf file = { 0 };
	size_t before = roots->len;

	if (file_read(AT_FDCWD, path, ROOTS_MAX, &file, e) < 0)
		return -1;
	text_normalise(&file);
	for (const char *at = buf_text(&file), *stop; (at = strstr(at, begin)); at = stop) {
		AUTO_STRV struct strv lines = { 0 };

		if (!(stop = strstr(at, end)))
			return err_set(e, 0, "%s has a certificate that is cut short", path);
		AUTO_FREE char *block = xstrndup(at, (size_t)(stop - at) + strlen(end));
		strv_split(&lines, block, "\n");
		for (size_t i = 0; i < lines.count; i++)
			if (*text_trim(lines.items[i]))
				buf_printf(roots, "%s\n", text_trim(lines.items[i]));
	}
	if (roots->len == before)
		return err_set(e, 0,
			       "%s holds no PEM certificate; convert a DER file with "
			       "`openssl x509 -inform der`",
			       path);
	return 0;
}

int bundle_extra_roots(const struct settings *settings, struct buf *roots, struct err *e)
{
	static const char *const callers[] = { "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS" };
	struct err ignored;

	for (const struct setting *s = NULL;
	     (s = settings_next(settings, "egress.upstream-ca", s));)
		if (add_roots(roots, s->value, e) < 0)
			return err_wrap(e, "%s", s->origin);
	for (size_t i = 0; i < COUNT(callers); i++) {
		const char *path = getenv(callers[i]);

		/* The system's own bundle is trusted anyway, and takes long to parse. */
		if (path && strcmp(path, "/etc/ssl/certs/ca-certificates.crt") != 0)
			add_roots(roots, path, &ignored);
	}
	return 0;
}

/* In place, since the file may be mounted already. The sandbox may be another user. */
static int append(const struct session *s, const char *name, const char *text, struct err *e)
{
	AUTO_FREE char *path = xasprintf("%s/ca/%s", s->plan.scratch, name);
	AUTO_FD int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0644);
	size_t size = strlen(text);

	if (fd < 0 || fchmod(fd, 0644) < 0 || fd_write_all(fd, text, size) < 0 ||
	    (size && text[size - 1] != '\n' && fd_write_all(fd, "\n", 1) < 0))
		return err_set(e, errno, "write %s", path);
	return 0;
}

int bundle_add(struct session *s, const char *pem, struct err *e)
{
	AUTO_FREE char *whole = xasprintf("%s/ca/" WHOLE, s->plan.scratch);
	AUTO_FREE char *extra = xasprintf("%s/ca/" EXTRA, s->plan.scratch);

	if (append(s, WHOLE, pem, e) < 0 || append(s, EXTRA, pem, e) < 0)
		return -1;
	return java_fill(s, whole, extra, e);
}

static char *find_system_bundle(void)
{
	char *found = NULL;

	for (size_t i = 0; !found && i < COUNT(system_bundles); i++)
		found = realpath(system_bundles[i], NULL);
	return found;
}

int bundle_plan(struct session *s, const char *extra_roots, struct err *e)
{
	AUTO_FREE char *dir = xasprintf("%s/ca", s->plan.scratch);
	AUTO_FREE char *whole = xasprintf("%s/" WHOLE, dir);
	AUTO_FREE char *system = find_system_bundle();
	AUTO_BUF struct buf roots = { 0 };

	if (mkdir(dir, 0755) < 0 || chmod(dir, 0755) < 0)
		return err_set(e, errno, "make %s", dir);
	if (system && file_read(AT_FDCWD, system, BUNDLE_MAX, &roots, e) < 0)
		return -1;
	if (append(s, WHOLE, buf_text(&roots), e) < 0 || bundle_add(s, extra_roots, e) < 0)
		return -1;
	launch_mount(&s->plan, MOUNT_RO, ROLE_SESSION, dir, INSIDE);
	/* For clients that read no variable, such as wget. A kept layer has a link there. */
	if (system && !s->plan.layer)
		launch_mount(&s->plan, MOUNT_RO, ROLE_SESSION, whole, system);
	for (size_t i = 0; i < COUNT(variables); i++) {
		AUTO_FREE char *path = xasprintf("%s/%s", backend_contains(s->row) ? INSIDE : dir,
						 variables[i].file);

		strv_setenv(&s->plan.env, variables[i].name, path);
	}
	return java_plan(s, e);
}

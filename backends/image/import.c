#include "backends/image/import.h"

#include <fcntl.h>
#include <sodium.h>
#include <string.h>

#include "backends/image/unpack/messages.h"
#include "base/child.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"

enum { FETCH_MS = 3600 * 1000, EXIT_MS = 5000, ID_BYTES = 16 };

struct unpacking {
	const struct image_request *request;
	const char *program;
	struct unpack_result *result;
	struct err failure;
};

static void on_progress(void *arg, struct message *m)
{
	const struct image_request *request = ((struct unpacking *)arg)->request;
	const struct unpack_progress *p = m->body;

	request->progress(request->arg, "unpacking the image", p->done, p->total);
}

static void on_result(void *arg, struct message *m)
{
	struct unpacking *u = arg;

	message_free(u->result);
	u->result = mem_take(&m->body);
}

static void on_failure(void *u, struct message *m)
{
	((struct unpacking *)u)->failure = *(struct err *)m->body;
}

/* Runs the unpacker to its end, and returns its status. */
static int run_unpacker(struct unpacking *u, char *const argv[], struct err *e)
{
	static const struct handler handlers[] = { { unpack_progress_layout, on_progress },
						   { unpack_result_layout, on_result },
						   { err_layout, on_failure },
						   { 0 } };
	static const struct channel_owner owner = { .handlers = handlers };
	AUTO_FD int ours = -1, theirs = -1;

	if (fd_pair(&ours, &theirs) < 0)
		return err_set(e, errno, "make a socket pair");
	pid_t pid = child_fork("bellglass-image", &theirs, 1, e);

	if (pid < 0)
		return -1;
	if (pid == 0) {
		if (dup2(theirs, JAILED_SOCKET) >= 0 && fcntl(JAILED_SOCKET, F_SETFD, 0) == 0)
			execve(u->program, argv, (char *[]){ NULL });
		_exit(127);
	}
	fd_drop(&theirs);

	struct channel *channel = channel_new(fd_take(&ours), &owner, u);

	while (channel_pump(channel, -1) == 0)
		continue;
	channel_free(channel);

	int status = child_wait(pid, EXIT_MS);

	if (status >= 0)
		return status;
	child_kill(pid);
	return err_set(e, 0, "the unpacker hangs");
}

static json_t *describe(const struct unpack_result *result)
{
	unsigned char sum[crypto_hash_sha256_BYTES];
	char id[2 * ID_BYTES + 1];

	crypto_hash_sha256(sum, (const unsigned char *)result->identity, strlen(result->identity));
	return json_pack("{ss,so,sI}", "id", sodium_bin2hex(id, sizeof id, sum, ID_BYTES), "env",
			 js_texts(result->env.items), "size", (json_int_t)result->size);
}

static json_t *unpack(const struct image_request *request, const char *path, const char *tag,
		      const char *folder, struct err *e)
{
	AUTO_FREE char *program = paths_program("bellglass-image", e);
	char *const argv[] = { "bellglass-image", (char *)path, (char *)folder, (char *)tag, NULL };
	struct unpacking u = { .request = request, .program = program };
	int status = program ? run_unpacker(&u, argv, e) : -1;
	AUTO_MESSAGE struct unpack_result *result = u.result;

	if (status == 0 && result)
		return describe(result);
	if (u.failure.text[0])
		err_set(e, 0, "%s", u.failure.text);
	else if (status >= 0)
		err_set(e, 0, "the unpacker ended with status %d", status);
	return NULL;
}

bool import_names_transport(const char *reference)
{
	static const char *const transports[] = { "docker://",
						  "docker-daemon:",
						  "containers-storage:",
						  "docker-archive:",
						  "oci:",
						  "oci-archive:",
						  "dir:" };

	for (size_t i = 0; i < COUNT(transports); i++)
		if (text_starts(reference, transports[i]))
			return true;
	return false;
}

static int fetch(const struct image_request *request, const char *layout, struct err *e)
{
	AUTO_FREE char *skopeo = child_find("skopeo", request->writable);
	AUTO_FREE char *from =
		xasprintf("%s%s", import_names_transport(request->source) ? "" : "docker://",
			  request->source);
	AUTO_FREE char *to = xasprintf("oci:%s:image", layout);
	AUTO_BUF struct buf errors = { 0 };
	AUTO_STRV struct strv env = { 0 };

	child_environment(request->writable, &env); /* It looks for credential helpers on PATH. */

	const struct child_job job = { .argv = (char *[]){ skopeo, "copy", "--quiet",
							   "--remove-signatures", "--", from, to,
							   NULL },
				       .env = env.items,
				       .dir = ".",
				       .errors = &errors,
				       .timeout_ms = FETCH_MS };

	if (!skopeo)
		return err_set(e, 0,
			       "it is no file or imported image, and fetching it needs skopeo; "
			       "install that, or import a `docker save` archive");
	request->progress(request->arg, "fetching the image", 0, 0);

	int status = child_run(&job, e);

	if (status > 0)
		return err_set(e, 0, "skopeo: %.600s",
			       errors.len ? text_trim(errors.data) : "failed");
	return status;
}

json_t *import_run(const struct image_request *request, const char *folder, struct err *e)
{
	const char *source = request->source;
	size_t length = *source == '/' ? image_path_length(source) : 0;
	AUTO_FREE char *path = length ? xstrndup(source, length) : xasprintf("%s/contents", folder);

	if (*source != '/')
		return fetch(request, path, e) < 0 ? NULL : unpack(request, path, NULL, folder, e);
	if (!length) {
		err_set(e, ENOENT, "open");
		return NULL;
	}
	return unpack(request, path, source[length] ? source + length + 1 : NULL, folder, e);
}

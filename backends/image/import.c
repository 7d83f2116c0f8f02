#include "backends/image/import.h"

#include <sodium.h>
#include <string.h>
#include <sys/socket.h>

#include "base/child.h"
#include "base/fd.h"
#include "base/jsonl.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"

enum { FETCH_MS = 3600 * 1000, EXIT_MS = 5000, ID_BYTES = 16 };

struct unpacking {
	const struct image_request *request;
	json_t *result;
};

static void on_message(void *arg, struct jsonl_message *m)
{
	struct unpacking *u = arg;

	if (!json_object_get(m->body, "done") && !u->result)
		u->result = json_incref(m->body);
	else
		u->request->progress(u->request->arg, "unpacking the image",
				     js_int(m->body, "done", 0), js_int(m->body, "total", 0));
}

static void on_closed(UNUSED void *arg)
{
}

/* Runs the unpacker, and keeps its last word. Returns its status. */
static int converse(struct unpacking *u, char *const argv[], struct err *e)
{
	static const struct jsonl_handlers handlers = { on_message, on_closed, NULL };
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return err_set(e, errno, "make a socket pair");

	pid_t pid = child_fork("bellglass-image", &ends[1], 1, e);

	if (pid == 0) {
		dup2(ends[1], STDOUT_FILENO);
		_exit(child_exec(argv[0], argv, (char *[]){ NULL }));
	}
	close(ends[1]);

	struct jsonl *channel = jsonl_new(NULL, ends[0], &handlers, u);

	while (pid > 0 && jsonl_pump(channel, -1) == 0)
		;
	jsonl_free(channel);

	int status = pid < 0 ? -1 : child_wait(pid, EXIT_MS);

	if (pid > 0 && status < 0) {
		child_kill(pid);
		err_set(e, 0, "the unpacker hangs");
	}
	return status;
}

static json_t *describe(const json_t *result)
{
	const char *identity = js_str(result, "identity", "");
	unsigned char sum[crypto_hash_sha256_BYTES];
	char id[2 * ID_BYTES + 1];

	crypto_hash_sha256(sum, (const unsigned char *)identity, strlen(identity));
	return json_pack("{ss,sO?,sI}", "id", sodium_bin2hex(id, sizeof id, sum, ID_BYTES), "env",
			 json_object_get(result, "env"), "size",
			 (json_int_t)js_int(result, "size", 0));
}

static json_t *unpack(const struct image_request *request, const char *path, const char *tag,
		      const char *folder, struct err *e)
{
	AUTO_FREE char *program = paths_program("bellglass-image", e);
	char *const argv[] = { program, (char *)path, (char *)folder, (char *)tag, NULL };
	struct unpacking u = { .request = request };
	int status = program ? converse(&u, argv, e) : -1;
	AUTO_JSON json_t *result = u.result;

	if (status == 0 && json_object_get(result, "identity"))
		return describe(result);
	if (json_object_get(result, "error"))
		err_set(e, 0, "%s", js_str(result, "error", ""));
	else if (status >= 0)
		err_set(e, 0, "the unpacker ended with status %d", status);
	return NULL;
}

static bool names_transport(const char *reference)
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
	AUTO_FREE char *from = xasprintf(
		"%s%s", names_transport(request->source) ? "" : "docker://", request->source);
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

/* Finding the committed values of a file's placeholders. */
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "session/inside/gitfilter/messages.h"
#include "session/inside/gitfilter/private.h"
#include "session/policy/mask.h"

enum { TRIES = 40, PAUSE_NS = 250000000, NAMESAKES_MAX = 32 };

static bool exchange(int sock, const struct buf *request, struct buf *answer)
{
	AUTO_BUF struct buf message = { 0 };
	uint32_t length;

	filter_add(&message, request->data, request->len);
	if (fd_write_all(sock, message.data, message.len) < 0 ||
	    fd_read_full(sock, &length, sizeof length) != sizeof length)
		return false;
	length = be32toh(length);
	if (length > FILTER_MESSAGE_MAX ||
	    fd_read_full(sock, buf_reserve(answer, length), length) != (ssize_t)length)
		return false;
	buf_resize(answer, length);
	return true;
}

/* The supervisor hangs up while it is busy, or while the guard is being started again. */
static bool ask(const struct buf *request, struct buf *answer)
{
	const struct sockaddr_un address = { AF_UNIX, FILTER_SOCKET };

	for (int i = 0; i < TRIES; i++) {
		AUTO_FD int sock = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

		if (sock < 0 ||
		    connect(sock, (const struct sockaddr *)&address, sizeof address) < 0)
			return false;
		if (exchange(sock, request, answer))
			return true;
		nanosleep(&(struct timespec){ .tv_nsec = PAUSE_NS }, NULL);
	}
	return false;
}

static void list_masked(struct filter *f)
{
	AUTO_BUF struct buf answer = { 0 };

	f->asked = true;
	ask(&(struct buf){ 0 }, &answer);
	for (struct reader r = { .at = (uint8_t *)answer.data, .left = answer.len }; r.left;) {
		struct reader path = filter_field(&r, FILTER_PATH_MAX);

		if (r.bad)
			break;
		strv_addf(&f->masked, "%.*s", (int)path.left, path.at);
	}
}

/* The list lacks a file that this very git is the first to read. */
static bool may_be_masked(struct filter *f, const char *path, const char *whole,
			  const struct buf *content)
{
	if (!content->len || content->len > MASK_SIZE_MAX)
		return false;
	if (mask_formats_by_name(path) || mask_holds_secrets(path, content->data, content->len))
		return true;
	if (!f->asked)
		list_masked(f);
	return strv_has(&f->masked, whole);
}

static bool read_blob(const struct filter *f, const char *name, struct buf *out)
{
	return filter_run(GIT("cat-file", f->driver ? "--filters" : "blob", name), NULL, out, true);
}

/* Each of these adds the names of blobs that may have the values. The dearer ones come later. */
typedef void name_blobs(const char *path, struct strv *names);

static void in_index(const char *path, struct strv *names)
{
	strv_addf(names, ":0:%s", path);
}

static void in_history(const char *path, struct strv *names)
{
	AUTO_BUF struct buf out = { 0 };
	AUTO_STRV struct strv commits = { 0 };

	strv_add(&commits, "HEAD");
	filter_run(GIT("--literal-pathspecs", "rev-list", "--all", "-8", "--", path), NULL, &out,
		   true);
	strv_split(&commits, buf_text(&out), "\n");
	for (size_t i = 0; i < commits.count; i++)
		strv_addf(names, "%s:%s", commits.items[i], path);
}

/* The file may have been moved with its folder, or renamed. */
static void elsewhere(const char *path, struct strv *names)
{
	AUTO_BUF struct buf out = { 0 };
	AUTO_STRV struct strv paths = { 0 };

	filter_run(GIT("ls-tree", "-rz", "--name-only", "HEAD"), NULL, &out, true);
	filter_split(&out, &paths);
	for (size_t i = 0; i < paths.count && names->count < NAMESAKES_MAX; i++)
		if (strcmp(paths.items[i], path) != 0 &&
		    (strcmp(basename(paths.items[i]), basename(path)) == 0 ||
		     access(paths.items[i], F_OK) < 0))
			strv_addf(names, "HEAD:%s", paths.items[i]);
}

static void add_blobs(const struct filter *f, const char *path, name_blobs *source,
		      struct buf *request)
{
	AUTO_STRV struct strv names = { 0 };

	source(path, &names);
	for (size_t i = 0; i < names.count; i++) {
		AUTO_BUF struct buf blob = { 0 };

		if (read_blob(f, names.items[i], &blob) && blob.len <= MASK_SIZE_MAX &&
		    request->len + 2 * (size_t)MASK_SIZE_MAX < FILTER_MESSAGE_MAX)
			filter_add(request, blob.data, blob.len);
	}
}

static bool take_answer(const struct buf *request, struct buf *content, struct buf *missing)
{
	AUTO_BUF struct buf answer = { 0 };

	if (!ask(request, &answer))
		return false;

	struct reader r = { .at = (uint8_t *)answer.data, .left = answer.len };
	struct reader name = filter_field(&r, MASK_NAME_MAX),
		      bytes = filter_field(&r, MASK_SIZE_MAX);

	if (r.bad || bytes.left != content->len)
		return false;
	memcpy(content->data, bytes.at, bytes.left);
	buf_free(missing);
	text_escape(missing, (const char *)name.at, name.left);
	return true;
}

static bool unmask(const struct filter *f, const char *path, const char *whole, struct buf *content,
		   struct buf *missing)
{
	static name_blobs *const sources[] = { NULL, in_index, in_history, elsewhere };

	for (size_t i = 0; i < COUNT(sources) && (i == 0 || missing->len); i++) {
		AUTO_BUF struct buf request = { 0 };

		filter_add(&request, whole, strlen(whole));
		filter_add(&request, content->data, content->len);
		if (sources[i])
			add_blobs(f, path, sources[i], &request);
		if (!take_answer(&request, content, missing))
			return false;
	}
	return true;
}

/* Only its size can tell whether a file that is hidden whole has changed. */
static void unhide(const struct filter *f, const char *path, struct buf *content,
		   struct buf *missing)
{
	AUTO_FREE char *name = xasprintf(":0:%s", path);
	AUTO_BUF struct buf blob = { 0 };

	if (read_blob(f, name, &blob) && blob.len == content->len)
		memcpy(content->data, blob.data, blob.len);
	else
		buf_puts(missing, "the whole file");
}

/* Runs the command that the repository's config gives for the driver. */
static bool pass_on(const char *driver, const char *action, const char *path, struct buf *content)
{
	AUTO_FREE char *key = xasprintf("filter.%s.%s", driver, action);
	AUTO_BUF struct buf line = { 0 }, command = { 0 }, out = { 0 };

	if (!filter_run(GIT("config", "--get", key), NULL, &line, true) || line.len <= 1)
		return true;
	for (const char *at = line.data; *at; at++) {
		if (text_starts(at, "%f"))
			text_quote(&command, path);
		else
			buf_putc(&command, *at);
		at += text_starts(at, "%f") || text_starts(at, "%%");
	}
	if (!filter_run((const char *const[]){ "/bin/sh", "-c", command.data, NULL }, content, &out,
			false))
		return false;
	buf_resize(content, 0);
	buf_add(content, buf_text(&out), out.len);
	return true;
}

static char *whole_path(const struct filter *f, const char *path)
{
	return *path == '/' ? xstrdup(path) : xasprintf("%s/%s", f->top, path);
}

bool filter_clean(struct filter *f, const char *path, struct buf *content)
{
	AUTO_FREE char *whole = whole_path(f, path);
	AUTO_BUF struct buf missing = { 0 };
	bool hidden = content->len > MASK_SIZE_MAX && mask_has_filler(content->data, MASK_NAME_MAX);

	if (hidden) {
		unhide(f, path, content, &missing);
	} else if (may_be_masked(f, path, whole, content) &&
		   !unmask(f, path, whole, content, &missing)) {
		fprintf(stderr, "bellglass: cannot ask %s whether %s has placeholders\n",
			FILTER_SOCKET, path);
		return false;
	}

	/* A stash may hold placeholders, which become real again when it is applied. */
	if (missing.len && filter_use_of(path) >= (hidden ? USE_STASH : USE_STORE)) {
		fprintf(stderr,
			"bellglass: %s has a placeholder for %s, whose real value was never "
			"committed.\n"
			"Git would store the placeholder in its place. Leave the file out, or ask "
			"the\n"
			"user to commit it or to reveal the value.\n",
			path, missing.data);
		return false;
	}
	return !f->driver || pass_on(f->driver, "clean", path, content);
}

static bool has_placeholder(struct filter *f, const char *path, const struct buf *content)
{
	AUTO_FREE char *whole = whole_path(f, path);
	AUTO_BUF struct buf request = { 0 }, copy = { 0 }, missing = { 0 };

	if (!may_be_masked(f, path, whole, content))
		return false;
	filter_add(&request, whole, strlen(whole));
	filter_add(&request, content->data, content->len);
	buf_add(&copy, content->data, content->len);
	return take_answer(&request, &copy, &missing) && missing.len;
}

bool filter_smudge(struct filter *f, const char *path, const char *blob, struct buf *content)
{
	if (f->driver && !pass_on(f->driver, "smudge", path, content))
		return false;
	if (blob && has_placeholder(f, path, content)) {
		strv_add(&f->tainted, path);
		strv_add(&f->tainted, blob);
	}
	return true;
}

static bool is_blob(const char *tree, const char *path, const char *blob)
{
	AUTO_FREE char *name = xasprintf("%s:%s", tree, path);
	AUTO_BUF struct buf out = { 0 };

	return filter_run(GIT("rev-parse", "--verify", name), NULL, &out, true) &&
	       text_starts(buf_text(&out), blob);
}

/*
 * A stash's placeholder is real again in the file, but not in the index, where a checkout or a pop
 * with conflicts leaves it. The next commit would take it from there, and pass no filter.
 */
void filter_finish(const struct filter *f)
{
	const char *index = getenv("GIT_INDEX_FILE");

	/* A stash unpacks its untracked files through an index that it then throws away. */
	if (index && strstr(index, ".stash."))
		return;
	for (size_t i = 0; i < f->tainted.count; i += 2) {
		const char *path = f->tainted.items[i], *blob = f->tainted.items[i + 1];
		AUTO_BUF struct buf out = { 0 };

		if (is_blob(":0", path, blob) && !is_blob("HEAD", path, blob) &&
		    filter_run(GIT("--literal-pathspecs", "reset", "-q", "--", path), NULL, &out,
			       true))
			fprintf(stderr,
				"bellglass: %s is not staged, since it has a value that was never "
				"committed.\n",
				path);
	}
}

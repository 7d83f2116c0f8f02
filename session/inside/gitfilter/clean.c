/* Finding the committed values of a file's placeholders. */
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>

#include "base/fd.h"
#include "base/ipc/channel.h"
#include "base/mem.h"
#include "base/text.h"
#include "session/inside/gitfilter/messages.h"
#include "session/inside/gitfilter/private.h"
#include "session/policy/mask.h"

enum { TRIES = 40, PAUSE_NS = 250000000 };

static void on_reply(void *body, struct message *reply, UNUSED const struct err *why)
{
	*(void **)body = reply ? mem_take(&reply->body) : NULL;
}

/* The supervisor hangs up while it is busy, or while the guard is being started again. */
static void *ask(struct message question, layout_fn *reply)
{
	static const struct channel_owner owner;
	const struct sockaddr_un address = { AF_UNIX, FILTER_SOCKET };
	void *body = NULL;

	for (int i = 0; i < TRIES && !body; i++) {
		AUTO_FD int sock = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

		if (i)
			nanosleep(&(struct timespec){ .tv_nsec = PAUSE_NS }, NULL);
		if (sock < 0 ||
		    connect(sock, (const struct sockaddr *)&address, sizeof address) < 0)
			return NULL;
		struct channel *c = channel_new(fd_take(&sock), &owner, NULL);

		channel_call(c, question, reply, -1, on_reply, &body);
		while (channel_has_calls(c))
			channel_pump(c, -1);
		channel_free(c);
	}
	return body;
}

static void list_masked(struct filter *f)
{
	AUTO_MESSAGE struct filter_paths *list = ask(MESSAGE(filter_list, 0), filter_paths_layout);

	f->asked = true;
	if (list)
		strv_add_all(&f->masked, list->paths.items);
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
	for (size_t i = 0; i < paths.count && names->count < FILTER_BLOBS_MAX; i++)
		if (strcmp(paths.items[i], path) != 0 &&
		    (strcmp(basename(paths.items[i]), basename(path)) == 0 ||
		     access(paths.items[i], F_OK) < 0))
			strv_addf(names, "HEAD:%s", paths.items[i]);
}

static size_t read_blobs(const struct filter *f, const char *path, name_blobs *source,
			 struct filter_blob out[FILTER_BLOBS_MAX])
{
	AUTO_STRV struct strv names = { 0 };
	size_t count = 0, size = 0;

	source(path, &names);
	for (size_t i = 0; i < names.count && count < FILTER_BLOBS_MAX; i++) {
		AUTO_BUF struct buf blob = { 0 };

		if (!read_blob(f, names.items[i], &blob) || blob.len > MASK_SIZE_MAX ||
		    size + 3 * (size_t)MASK_SIZE_MAX > FILTER_MESSAGE_MAX)
			continue;
		size += out[count].content.size = blob.len;
		out[count++].content.data = buf_take(&blob);
	}
	return count;
}

/* Puts back into `content` the values that the blobs have. */
static bool put_back(const char *whole, const struct filter_blob *blobs, size_t count,
		     struct buf *content, struct buf *missing)
{
	AUTO_MESSAGE struct filter_answer *answer =
		ask(MESSAGE(filter_question, whole, { content->data, content->len }, blobs, count,
			    false),
		    filter_answer_layout);

	if (!answer || answer->content.size != content->len)
		return false;
	memcpy(content->data, answer->content.data, content->len);
	buf_free(missing);
	text_escape(missing, answer->missing, strlen(answer->missing));
	return true;
}

static bool unmask(const struct filter *f, const char *path, const char *whole, struct buf *content,
		   struct buf *missing)
{
	static name_blobs *const sources[] = { in_index, in_history, elsewhere };
	bool answered = put_back(whole, NULL, 0, content, missing);

	for (size_t i = 0; i < COUNT(sources) && answered && missing->len; i++) {
		struct filter_blob blobs[FILTER_BLOBS_MAX];
		size_t count = read_blobs(f, path, sources[i], blobs);

		answered = put_back(whole, blobs, count, content, missing);
		while (count)
			free((void *)blobs[--count].content.data);
	}
	return answered;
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
	} else if (may_be_masked(f, path, whole, content) && filter_use_of(path) != USE_SHOW &&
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

bool filter_hide(const char *path, struct buf *content)
{
	if (content->len > MASK_SIZE_MAX) {
		mask_write_filler(content->data, content->len, 0);
		return true;
	}
	AUTO_MESSAGE struct filter_answer *answer =
		ask(MESSAGE(filter_question, path, { content->data, content->len }, .hide = true),
		    filter_answer_layout);

	if (!answer || answer->content.size != content->len) {
		fprintf(stderr, "bellglass: cannot ask %s to mask %s\n", FILTER_SOCKET, path);
		return false;
	}
	if (content->len)
		memcpy(content->data, answer->content.data, content->len);
	return true;
}

static bool has_placeholder(struct filter *f, const char *path, const struct buf *content)
{
	AUTO_FREE char *whole = whole_path(f, path);
	AUTO_BUF struct buf copy = { 0 }, missing = { 0 };

	if (!may_be_masked(f, path, whole, content))
		return false;
	buf_add(&copy, content->data, content->len);
	return put_back(whole, NULL, 0, &copy, &missing) && missing.len;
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

#include "tui/viewer/image_paste.h"

#include <event2/event.h>
#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/child.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/percent.h"
#include "base/text.h"

#define FOLDER "/tmp/bellglass-pasted"

enum { IMAGE_MAX = 32 << 20, FILES_MAX = 16, HEAD_SIZE = 12 };

static const char script[] = "umask 077; mkdir -p " FOLDER " && cat >\"$1\"";

struct image_paste {
	struct image_paste_owner owner;
	struct strv paths; /* On the host. "" is the clipboard. */
	size_t next;
	struct event *begin;
	int clipboard;             /* What the clipboard's program has written, or -1. */
	struct child_watch *child; /* That program, or the writer of `bytes`. */
	struct buf bytes;
	char *inside;
	struct buf text; /* What will be pasted. */
	bool copied;
};

static const char *ending_of(const char *head, size_t size)
{
	if (size < HEAD_SIZE)
		return NULL;
	if (memcmp(head, "\x89PNG\r\n\x1a\n", 8) == 0)
		return "png";
	if (memcmp(head, "\xff\xd8\xff", 3) == 0)
		return "jpg";
	if (memcmp(head, "GIF87a", 6) == 0 || memcmp(head, "GIF89a", 6) == 0)
		return "gif";
	return memcmp(head, "RIFF", 4) == 0 && memcmp(head + 8, "WEBP", 4) == 0 ? "webp" : NULL;
}

/* Where an agent could have made a link on the way, none is followed. */
static int open_image(const char *path)
{
	AUTO_FREE char *real = child_out_of_reach(path) ? realpath(path, NULL) : xstrdup(path);
	AUTO_FD int root = open("/", O_PATH | O_CLOEXEC);
	char head[HEAD_SIZE];
	struct stat st;

	if (!real || *real != '/' || lstat(real, &st) < 0 || !S_ISREG(st.st_mode))
		return -1;
	AUTO_FD int fd = file_open_beneath(root, real + strspn(real, "/"), O_RDONLY, 0);

	return pread(fd, head, sizeof head, 0) == HEAD_SIZE && ending_of(head, sizeof head)
		       ? fd_take(&fd)
		       : -1;
}

static void finish(struct image_paste *p)
{
	p->owner.done(p->owner.arg, p->copied ? p->text.data : NULL);
}

static void fail(struct image_paste *p, const char *why)
{
	AUTO_FREE char *text = xasprintf("the image was not copied into the sandbox: %s", why);

	p->owner.message(p->owner.arg, text);
	p->copied = false;
	finish(p);
}

static void add_word(struct image_paste *p, const char *path)
{
	buf_puts(&p->text, p->text.len ? " " : "");
	text_quote(&p->text, path);
}

static void carry_next(struct image_paste *p);

static void on_stored(void *arg, struct jsonl_message *reply)
{
	struct image_paste *p = arg;
	const char *path = p->paths.items[p->next++];
	AUTO_FREE char *text =
		xasprintf("copied %s into the sandbox", *path ? path : "the clipboard's image");

	child_cancel(mem_take(&p->child));
	if (js_int(reply->body, "status", -1) != 0) {
		fail(p, js_str(reply->body, "error", FOLDER " cannot be written"));
		return;
	}
	add_word(p, p->inside);
	p->copied = true;
	p->owner.message(p->owner.arg, text);
	carry_next(p);
}

static void on_written(void *arg, UNUSED int status)
{
	((struct image_paste *)arg)->child = NULL;
}

/* A child writes, so that a sandbox which does not read cannot hold up the window. */
static void on_receiver(void *arg, struct jsonl_message *reply)
{
	struct image_paste *p = arg;
	struct err e;

	if (reply->fds[0] < 0) {
		fail(p, js_str(reply->body, "error", js_str(reply->body, "why", "")));
		return;
	}
	pid_t pid = child_fork("bellglass-paste", reply->fds, 1, &e);

	if (pid == 0)
		_exit(fd_write_all(reply->fds[0], p->bytes.data, p->bytes.len) < 0);
	if (pid < 0 || !(p->child = child_watch(p->owner.loop, pid, on_written, p, &e)))
		fail(p, e.text);
	else
		client_send(p->owner.client, "task-wait",
			    json_pack("{sI}", "task", (json_int_t)js_int(reply->body, "task", 0)),
			    on_stored, p);
}

static int load(struct image_paste *p, const char *path, struct err *e)
{
	AUTO_FD int fd = *path ? open_image(path) : fd_take(&p->clipboard);

	buf_free(&p->bytes);
	if (fd < 0 || lseek(fd, 0, SEEK_SET) < 0)
		return err_set(e, 0, "it can no longer be read");
	return file_slurp(fd, "it", IMAGE_MAX, &p->bytes, e);
}

static void carry_next(struct image_paste *p)
{
	const char *path;
	struct err e;

	for (; (path = p->paths.items[p->next]) && *path && paths_within(path, p->owner.workspace);
	     p->next++)
		add_word(p, path);
	if (path && load(p, path, &e) < 0) {
		fail(p, e.text);
		return;
	}
	const char *ending = path ? ending_of(p->bytes.data, p->bytes.len) : NULL;

	if (!ending) {
		finish(p);
		return;
	}
	free(p->inside);
	p->inside = xasprintf(FOLDER "/%08x.%s", randombytes_random(), ending);
	char *argv[] = { "/bin/sh", "-c", (char *)script, "paste", p->inside, NULL };

	client_send(p->owner.client, "exec", json_pack("{so}", "argv", js_texts(argv)), on_receiver,
		    p);
}

static struct image_paste *paste_new(const struct image_paste_owner *owner)
{
	return xmemdup(&(struct image_paste){ .owner = *owner, .clipboard = -1 },
		       sizeof(struct image_paste));
}

/* Terminals write a dropped file as a shell would read it. */
static void split_words(const char *text, struct strv *words)
{
	AUTO_BUF struct buf word = { 0 };
	char quote = 0;

	for (;; text++) {
		if (!*text || (!quote && strchr(" \t\r\n", *text))) {
			if (word.len)
				strv_add(words, word.data);
			if (!*text)
				return;
			buf_free(&word);
		} else if (*text == quote || (!quote && strchr("'\"", *text))) {
			quote = (char)(quote ? 0 : *text);
		} else {
			text += *text == '\\' && quote != '\'' && text[1];
			buf_putc(&word, *text);
		}
	}
}

static bool add_image(struct strv *paths, const char *word)
{
	AUTO_BUF struct buf path = { 0 };

	if (text_starts(word, "file:///"))
		percent_decode(&path, word + strlen("file://"), strlen(word) - strlen("file://"));
	else
		buf_puts(&path, word);
	AUTO_FD int fd = *buf_text(&path) == '/' ? open_image(path.data) : -1;

	if (fd >= 0)
		strv_add(paths, path.data);
	return fd >= 0;
}

static void on_begin(UNUSED int fd, UNUSED short what, void *p)
{
	carry_next(p);
}

struct image_paste *image_paste_paths(const struct image_paste_owner *owner, const char *text)
{
	AUTO_STRV struct strv words = { 0 }, paths = { 0 };
	AUTO_FREE char *whole = xstrdup(text);

	if (!add_image(&paths, text_trim(whole)))
		split_words(text, &words);
	for (size_t i = 0; i < words.count; i++)
		if (i == FILES_MAX || !add_image(&paths, words.items[i]))
			return NULL;
	if (!paths.count)
		return NULL;
	struct image_paste *p = paste_new(owner);

	strv_add_all(&p->paths, paths.items);
	p->begin = evtimer_new(owner->loop, on_begin, p);
	event_active(p->begin, EV_TIMEOUT, 0);
	return p;
}

static void on_clipboard(void *arg, int status)
{
	struct image_paste *p = arg;

	p->child = NULL;
	if (status == 0)
		strv_add(&p->paths, "");
	(status == 0 ? carry_next : finish)(p);
}

struct image_paste *image_paste_clipboard(const struct image_paste_owner *owner)
{
	AUTO_FREE char *wayland = getenv("WAYLAND_DISPLAY") ? child_find("wl-paste", NULL) : NULL;
	AUTO_FREE char *x11 = !wayland && getenv("DISPLAY") ? child_find("xclip", NULL) : NULL;
	char *wl_paste[] = { wayland, "--type", "image/png", NULL };
	char *xclip[] = { x11, "-selection", "clipboard", "-target", "image/png", "-out", NULL };
	struct err e;

	if (!wayland && !x11)
		return NULL;
	struct image_paste *p = paste_new(owner);
	pid_t pid = (p->clipboard = memfd_create("clipboard", MFD_CLOEXEC)) < 0
			    ? -1
			    : child_spawn(&(struct child_job){ .argv = wayland ? wl_paste : xclip },
					  p->clipboard, -1, &e);

	if (pid > 0 && (p->child = child_watch(owner->loop, pid, on_clipboard, p, &e)))
		return p;
	image_paste_free(p);
	return NULL;
}

void image_paste_free(struct image_paste *p)
{
	if (!p)
		return;
	client_cancel(p->owner.client, p);
	child_cancel(p->child);
	if (p->begin)
		event_free(p->begin);
	fd_drop(&p->clipboard);
	strv_free(&p->paths);
	buf_free(&p->bytes);
	buf_free(&p->text);
	free(p->inside);
	free(p);
}

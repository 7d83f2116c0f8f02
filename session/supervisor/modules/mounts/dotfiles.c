#include "session/supervisor/modules/mounts/dotfiles.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "backends/linux/identity.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "secrets/placeholder.h"
#include "session/policy/mask.h"
#include "session/records/carried.h"
#include "session/records/private_home.h"
#include "session/supervisor/modules/broker/found.h"

enum { MISSED_MAX = 64 };

struct carried_secret {
	struct carried_secret *next;
	char *name, *path, *host, *placeholder;
	struct secret *value;
};

struct dotfiles {
	struct session *session;
	char *folder; /* DOTFILES_FOLDER on the host. */
	bool first;   /* No agent has worked in this project yet. */
	bool changed; /* The record has to be saved. */
	struct carried record;
	struct strv missed;
	struct carried_secret *secrets;
};

int dotfiles_open(struct mount_plan *v, struct err *e)
{
	struct dotfiles *c = v->dotfiles = xcalloc(1, sizeof *c);
	AUTO_FREE char *path = xasprintf("%s/config", v->session->path);

	c->session = v->session;
	c->first = mount_plan_untouched(v);
	if (carried_load(v->session->project, &c->record, e) < 0 ||
	    identity_remove_tree(path, e) < 0)
		return -1;
	if (mkdir(path, 0700) < 0 || !(c->folder = realpath(path, NULL)))
		return err_set(e, errno, "make %s", path);
	launch_mount(v->plan, MOUNT_RW, ROLE_HOME, c->folder, DOTFILES_FOLDER);
	return 0;
}

void dotfiles_miss(struct mount_plan *v, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	AUTO_FREE char *text = xvasprintf(fmt, args);
	va_end(args);

	AUTO_FREE char *safe = text_escaped(text);

	if (v->dotfiles->missed.count < MISSED_MAX && !strv_has(&v->dotfiles->missed, safe))
		strv_add(&v->dotfiles->missed, safe);
}

void dotfiles_report(struct mount_plan *v)
{
	struct dotfiles *c = v->dotfiles;
	struct err e;

	/* The real files are there, in place of the copies. */
	if (v->plan->weaken & WEAKEN_HOME)
		strv_free(&c->missed);
	c->changed |= c->missed.count != c->record.missed.count;
	for (size_t i = 0; i < c->missed.count; i++) {
		if (strv_has(&c->record.missed, c->missed.items[i]))
			continue;
		session_notice(c->session, "%s", c->missed.items[i]);
		c->changed = true;
	}
	strv_free(&c->record.missed);
	c->record.missed = c->missed;
	c->missed = (struct strv){ 0 };
	if (c->changed && carried_save(c->session->project, &c->record, &e) < 0)
		session_notice(c->session, "%s", e.text);
}

bool dotfiles_predates(struct mount_plan *v, const char *pointer)
{
	struct dotfiles *c = v->dotfiles;

	if (strv_has(&c->record.followed, pointer))
		return true;
	if (c->first)
		strv_add(&c->record.followed, pointer);
	c->changed |= c->first;
	return c->first;
}

char *dotfiles_expand(const struct mount_plan *v, const char *path)
{
	if (text_starts(path, "~/") || text_starts(path, "$HOME/") || text_starts(path, "${HOME}/"))
		return xasprintf("%s%s", v->home, strchr(path, '/'));
	return *path == '/' ? xstrdup(path) : NULL;
}

bool dotfiles_hidden(const struct mount_plan *v, const char *real)
{
	for (const struct setting *it = NULL;
	     (it = settings_next(v->session->settings, "sandbox.hide", it));) {
		AUTO_FREE char *hidden = realpath(it->value, NULL);

		if (hidden && paths_within(real, hidden))
			return true;
	}
	return mount_plan_owns(v, real);
}

char *dotfiles_read(struct mount_plan *v, const char *path, char **real)
{
	AUTO_BUF struct buf text = { 0 };
	struct stat st;
	struct err e;

	if (stat(path, &st) < 0 || !S_ISREG(st.st_mode))
		return NULL;
	*real = mount_plan_resolve(v, path, &e);
	if (*real && dotfiles_hidden(v, *real))
		return NULL;

	AUTO_FD int root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (*real && file_read_beneath(root, *real + 1, MASK_SIZE_MAX, &text, &e) == 0 &&
	    text_accept(path, &text, &e) == 0)
		return xstrdup(buf_text(&text));
	dotfiles_miss(v, "%s is not carried in: %s", path, e.text);
	return NULL;
}

static void keep_secret(struct dotfiles *c, const char *path, const char *text,
			const struct mask_value *value, const char *placeholder)
{
	AUTO_BUF struct buf plain = { 0 };

	mask_unescape(text, value, &plain);

	struct carried_secret kept = { c->secrets,           xstrdup(value->name),
				       xstrdup(path),        xstrdup(value->host),
				       xstrdup(placeholder), secret_new(plain.data, plain.len) };

	explicit_bzero(plain.data, plain.len);
	c->secrets = xmemdup(&kept, sizeof kept);
}

/* A path may look random, as those in Nix's store do. */
static bool is_path(const char *text, const struct mask_value *value)
{
	AUTO_FREE char *word = xstrndup(text + value->from, value->to - value->from);

	return value->evidence == MASK_GUESSED && *word == '/' && access(word, F_OK) == 0;
}

char *dotfiles_mask(struct mount_plan *v, const char *path, unsigned formats, const char *text)
{
	AUTO_MASK_FOUND struct mask_found found = { 0 };
	AUTO_BUF struct buf out = { 0 };
	size_t done = 0;

	mask_find(formats, text, strlen(text), NULL, &found);
	for (size_t i = 0; i < found.span_count; i++) {
		const struct mask_span *span = &found.spans[i];
		const struct mask_value *value = &found.values[span->value];

		if (is_path(text, value))
			continue;

		AUTO_FREE char *label =
			xasprintf("%s %s %s %zu", path, value->host, value->name, i);
		AUTO_FREE char *placeholder =
			placeholder_make(label, text + span->from, span->to - span->from);

		buf_add(&out, text + done, span->from - done);
		buf_puts(&out, placeholder);
		done = span->to;
		if (value->kind == MASK_TEXT && value->span_count == 1)
			keep_secret(v->dotfiles, path, text, value, placeholder);
		if (!*value->host)
			dotfiles_miss(v, "%s in %s is a placeholder inside",
				      *value->name ? value->name : "a secret", path);
	}
	buf_puts(&out, text + done);
	return xstrdup(buf_text(&out));
}

static void drop_secrets(struct dotfiles *c)
{
	while (c->secrets) {
		AUTO_FREE struct carried_secret *s = c->secrets;

		c->secrets = s->next;
		free(s->name);
		free(s->path);
		free(s->host);
		free(s->placeholder);
		secret_free(s->value);
	}
}

void dotfiles_offer(struct dotfiles *c)
{
	if (!c)
		return;
	for (const struct carried_secret *s = c->secrets; s; s = s->next)
		found_offer(c->session, s->name, s->path, s->host, s->placeholder, s->value);
	drop_secrets(c);
}

/* The folder is flat, so that a link can be written through before its file exists. */
static char *inside_path(const char *name)
{
	char *path = xasprintf(DOTFILES_FOLDER "/%s", name + (*name == '.'));

	for (char *slash = path + sizeof DOTFILES_FOLDER; (slash = strchr(slash, '/'));)
		*slash = '-';
	return path;
}

char *dotfiles_put(struct mount_plan *v, const char *name, const char *text, struct err *e)
{
	AUTO_FREE char *inside = inside_path(name);
	AUTO_FREE char *path = xasprintf("%s/%s", v->dotfiles->folder, paths_last(inside));
	AUTO_FD int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC,
			      text_starts(text, "#!") ? 0700 : 0600);

	if (fd >= 0 && fd_write_all(fd, text, strlen(text)) == 0)
		return mem_take(&inside);
	err_set(e, errno, "write %s", path);
	return NULL;
}

/* What an earlier session put in the link's place is kept, under a name that no tool reads. */
static int place_link(int home, const char *below, const char *target, struct err *e)
{
	AUTO_FD int dir = private_home_open_parent(home, below, e);
	const char *name = strchr(below, '/') ? paths_last(below) : below;
	char text[PATH_MAX] = { 0 };

	if (dir < 0)
		return -1;
	if (readlinkat(dir, name, text, sizeof text - 1) > 0 && strcmp(text, target) == 0)
		return 0;
	if (private_home_set_aside(dir, name, 0, e) < 0)
		return -1;
	if (symlinkat(target, dir, name) < 0 && errno != EEXIST)
		return err_set(e, errno, "link ~/%s in the private home", below);
	return 0;
}

int dotfiles_link(struct mount_plan *v, const char *below, const char *text, struct err *e)
{
	const char *source = home_source(v->plan);
	AUTO_FREE char *path = xasprintf("%s/%s", v->home, below);
	AUTO_FREE char *folder = xasprintf("%s/%s", source ? source : "", below);
	struct stat st;

	*strrchr(folder, '/') = 0;
	if (!source || mount_plan_shows(v, path) || (!text && lstat(folder, &st) < 0))
		return 0;

	AUTO_FREE char *target = text ? dotfiles_put(v, below, text, e) : inside_path(below);
	AUTO_FD int home = open(source, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (home < 0)
		return err_set(e, errno, "open %s", source);
	return target ? place_link(home, below, target, e) : -1;
}

void dotfiles_free(struct dotfiles *c)
{
	if (!c)
		return;
	if (c->folder)
		identity_remove_tree(c->folder, &(struct err){ 0 });
	drop_secrets(c);
	carried_free(&c->record);
	strv_free(&c->missed);
	free(c->folder);
	free(c);
}

/*
 * The ssh client's configuration. `ssh -G` answers for one host, and would run each `Match exec`,
 * so the files are copied for the ssh inside to judge. It refuses an included file of another
 * user's, as root's are in a user namespace, so the system's are copied too.
 */
#include <fnmatch.h>
#include <glob.h>
#include <pwd.h>
#include <string.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/policy/mask.h"
#include "session/supervisor/modules/agent/private.h"
#include "session/supervisor/modules/mounts/dotfiles.h"

enum { FILES_MAX = 256 };

struct copying {
	struct mount_plan *plan;
	const char *folder; /* Where a relative Include starts. */
	const char *prefix; /* Of the copies' names. */
	struct strv files;  /* The first, and each that is included. Its index names its copy. */
};

static bool is(const char *pattern, const char *keyword)
{
	return fnmatch(pattern, keyword, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

/* The next argument, which may be quoted. NULL at the end, or at a comment. */
static char *next_word(const char **at)
{
	const char *start = *at + strspn(*at, " \t=");
	bool quoted = *start == '"';
	size_t size = strcspn(start + quoted, quoted ? "\"" : " \t");

	*at = start + quoted + size + (quoted && start[size + 1]);
	return *start && *start != '#' ? xstrndup(start + quoted, size) : NULL;
}

/* An agent may have edited the user's dotfiles, and then they can include only their own kind. */
static bool may_include(const struct copying *c, const char *origin, const char *path)
{
	AUTO_FREE char *tidy = paths_tidy(path), *real = realpath(path, NULL);
	AUTO_FREE char *folder = realpath(c->folder, NULL);

	if (tidy && (paths_within(tidy, c->folder) || (folder && paths_within(tidy, folder))))
		return true;
	return real && !mount_plan_credential(c->plan, real) &&
	       !mount_plan_exposed(c->plan, origin);
}

static void put_includes(struct copying *c, const char *origin, const char *word, struct buf *out)
{
	AUTO_FREE char *whole = dotfiles_expand(c->plan, word);
	AUTO_FREE char *pattern = whole ? mem_take(&whole) : xasprintf("%s/%s", c->folder, word);
	glob_t found = { 0 };

	glob(pattern, 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		if (c->files.count >= FILES_MAX || !may_include(c, origin, found.gl_pathv[i])) {
			dotfiles_miss(c->plan, "%s, which ssh includes, is left out", pattern);
			continue;
		}
		buf_printf(out, "Include " DOTFILES_FOLDER "/%s-%zu\n", c->prefix, c->files.count);
		strv_add(&c->files, found.gl_pathv[i]);
	}
	globfree(&found);
}

/* With the public half beside a missing key, ssh asks the agent for that key. */
static int carry_public_key(struct mount_plan *v, const char *key, struct err *e)
{
	AUTO_FREE char *whole = dotfiles_expand(v, key), *tidy = whole ? paths_tidy(whole) : NULL;

	if (!tidy || !paths_within(tidy, v->home) ||
	    !settings_bool(v->session->settings, "egress.ssh-agent"))
		return 0;

	AUTO_FREE char *path = xasprintf("%s%s", tidy, text_ends(tidy, ".pub") ? "" : ".pub");
	AUTO_FREE char *real = NULL, *text = dotfiles_read(v, path, &real);

	if (!text || !strstr(text, " AAAA") || mask_may_have_key(text, strlen(text)))
		return 0;
	return dotfiles_link(v, path + strlen(v->home) + 1, text, e);
}

/* A token such as %h has a value only once there is a host, so each key that could be meant comes.
 */
static int carry_public_keys(struct mount_plan *v, const char *key, struct err *e)
{
	AUTO_BUF struct buf pattern = { 0 };
	glob_t found = { 0 };
	int result = 0;

	if (!strchr(key, '%'))
		return carry_public_key(v, key, e);
	for (const char *at = key; *at; at++) {
		bool token = *at == '%' && at[1];

		at += token;
		if (token ? *at == 'd' : *at == '~' && at == key)
			buf_puts(&pattern, v->home);
		else
			buf_putc(&pattern, token && *at != '%' ? (char)'*' : *at);
	}
	buf_puts(&pattern, text_ends(key, ".pub") ? "" : ".pub");
	glob(pattern.data, 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc && i < FILES_MAX && result == 0; i++)
		result = carry_public_key(v, found.gl_pathv[i], e);
	globfree(&found);
	return result;
}

/* To ssh, and to the shell that runs a command, a comment starts at an unquoted word's "#". */
static void cut_comment(char *line)
{
	char quote = 0;

	for (char *at = line; *at; at++) {
		if (*at == '\\' && at[1]) {
			at++;
		} else if (quote ? *at == quote : *at == '"' || *at == '\'') {
			quote = quote ? '\0' : *at;
		} else if (!quote && *at == '#' && (at == line || strchr(" \t", at[-1]))) {
			*at = 0;
			return;
		}
	}
}

static int put_line(struct copying *c, const char *origin, const char *line, struct buf *out,
		    struct err *e)
{
	const char *start = line + strspn(line, " \t"), *rest = start + strcspn(start, " \t=");
	AUTO_FREE char *keyword = xstrndup(start, (size_t)(rest - start));

	if (is("include", keyword)) {
		for (char *word; (word = next_word(&rest)); free(word))
			put_includes(c, origin, word, out);
		return 0;
	}
	if (is("@(controlpath|identityagent)", keyword)) {
		dotfiles_miss(c->plan, "ssh's %s is left out: it names a socket of the host's",
			      keyword);
		return 0;
	}
	if (fnmatch(DOTFILES_SSHPASS, rest, 0) == 0) {
		dotfiles_miss(c->plan, "ssh's %s is left out: it holds a password", keyword);
		return 0;
	}
	if (*keyword)
		buf_printf(out, "%s\n", line);
	if (is("@(*command|match)", keyword))
		dotfiles_command(c->plan, origin, rest);

	AUTO_FREE char *key = is("identityfile", keyword) ? next_word(&rest) : NULL;

	return key ? carry_public_keys(c->plan, key, e) : 0;
}

/* Leaves `out` without data if there is no such file. */
static int copy_file(struct copying *c, size_t index, struct buf *out, struct err *e)
{
	const char *path = c->files.items[index];
	AUTO_FREE char *real = NULL, *text = dotfiles_read(c->plan, path, &real);
	AUTO_BUF struct buf kept = { 0 };

	if (!text || mask_may_have_key(text, strlen(text)))
		return 0;
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		/* People note passwords in comments, in no form that masking knows. */
		cut_comment(line);
		if (put_line(c, real, line, &kept, e) < 0)
			return -1;
	}

	/* As git's: a host's name may look as random as a token. */
	AUTO_FREE char *masked = dotfiles_mask(c->plan, path, MASK_GIT, buf_text(&kept));

	buf_printf(out, "%s", masked);
	return 0;
}

/* Returns how many files are included. The first file's text is the caller's to place. */
static int copy_all(struct copying c, const char *name, struct buf *first, struct err *e)
{
	strv_addf(&c.files, "%s/%s", c.folder, name);

	int result = copy_file(&c, 0, first, e);

	for (size_t i = 1; result >= 0 && i < c.files.count; i++) {
		AUTO_BUF struct buf text = { 0 };
		AUTO_FREE char *copy = xasprintf("%s-%zu", c.prefix, i);
		AUTO_FREE char *inside = copy_file(&c, i, &text, e) == 0
						 ? dotfiles_put(c.plan, copy, buf_text(&text), e)
						 : NULL;

		result = inside ? (int)i : -1;
	}
	strv_free(&c.files);
	return result;
}

/* ssh logs in under the local account's name, which is another inside. This must be read last. */
static bool keep_user_name(const struct mount_plan *v, struct buf *config)
{
	bool differs = backend_account(v->session->row).uid != getuid();
	const struct passwd *user = differs ? getpwuid(getuid()) : NULL;

	if (!user || strpbrk(user->pw_name, "\"\\\n%"))
		return false;
	buf_printf(config, "Host *\n  User \"%s\"\n", user->pw_name);
	return true;
}

static int carry_system(struct mount_plan *v, struct err *e)
{
	AUTO_BUF struct buf text = { 0 };
	int included = copy_all((struct copying){ v, "/etc/ssh", "ssh-system", { 0 } },
				"ssh_config", &text, e);
	bool changed = included >= 0 && (keep_user_name(v, &text) || included > 0);
	AUTO_FREE char *real = changed ? realpath("/etc/ssh/ssh_config", NULL) : NULL;

	if (included < 0)
		return -1;
	return real ? mount_plan_write(v, real, buf_text(&text), e) : 0;
}

int ssh_config_plan(struct mount_plan *v, struct err *e)
{
	static const char *const usual[] = { "~/.ssh/id_rsa", "~/.ssh/id_ecdsa",
					     "~/.ssh/id_ed25519" };
	AUTO_FREE char *folder = xasprintf("%s/.ssh", v->home);
	AUTO_BUF struct buf text = { 0 };

	if (copy_all((struct copying){ v, folder, "ssh-user", { 0 } }, "config", &text, e) < 0)
		return -1;
	if (v->plan->image)
		keep_user_name(v, &text);
	if (dotfiles_link(v, ".ssh/config", text.data, e) < 0)
		return -1;
	for (size_t i = 0; text.data && i < COUNT(usual); i++)
		if (carry_public_key(v, usual[i], e) < 0)
			return -1;
	return v->plan->image ? 0 : carry_system(v, e);
}

#include "session/hostgit/hostgit.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/child.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"
#include "session/records/project.h"

enum { OUTPUT_MAX = 256 << 10, QUIET_TIMEOUT_MS = 120000 };

/* Unlike -c, this takes a key with any character in it. */
static void configure(struct strv *env, const char *key, const char *value)
{
	const char *given = strv_getenv(env, "GIT_CONFIG_COUNT");
	unsigned long count = given ? strtoul(given, NULL, 10) : 0;
	AUTO_FREE char *key_name = xasprintf("GIT_CONFIG_KEY_%lu", count);
	AUTO_FREE char *value_name = xasprintf("GIT_CONFIG_VALUE_%lu", count);
	AUTO_FREE char *more = xasprintf("%lu", count + 1);

	strv_setenv(env, key_name, key);
	strv_setenv(env, value_name, value);
	strv_setenv(env, "GIT_CONFIG_COUNT", more);
}

/* Whatever writes the index may run a hook, and the filter of any file that looks changed. */
static void silence(const struct hostgit *g, const char *spared, struct strv *env)
{
	static const char *const settings[][2] = { { "clean", "" },
						   { "process", "" },
						   { "required", "false" } };
	const char *name;
	json_t *command;

	configure(env, "core.hooksPath", "/dev/null");
	json_object_foreach (g->filters, name, command)
		for (size_t i = 0; i < COUNT(settings) && (!spared || strcmp(name, spared) != 0);
		     i++) {
			AUTO_FREE char *key = xasprintf("filter.%s.%s", name, settings[i][0]);

			configure(env, key, settings[i][1]);
		}
}

/* The end of it, which is where a hook says why it failed. */
static void read_output(int fd, struct buf *out)
{
	lseek(fd, MAX(lseek(fd, 0, SEEK_END) - OUTPUT_MAX, 0), SEEK_SET);
	ssize_t got = fd_read_full(fd, buf_reserve(out, OUTPUT_MAX), OUTPUT_MAX);

	buf_resize(out, out->len + (size_t)MAX(got, 0));
}

int hostgit_run(const struct hostgit *g, struct hostgit_call call, struct buf *out, struct err *e)
{
	AUTO_FD int output = memfd_create("output", MFD_CLOEXEC);
	AUTO_FD int errors = memfd_create("errors", MFD_CLOEXEC);
	int stdio[] = { call.input > 0 ? call.input : -1, output, call.as_user ? output : errors };
	AUTO_STRV struct strv argv = { 0 }, env = { 0 };
	AUTO_BUF struct buf said = { 0 };

	if (output < 0 || errors < 0)
		return err_set(e, errno, "make a file for git's output");
	strv_add(&argv, g->program);
	strv_add_all(&argv, (char *const *)call.args);
	strv_add_all(&env, g->env.items);
	if (!call.as_user)
		silence(g, call.filter, &env);
	pid_t pid = child_fork("git", stdio, COUNT(stdio), e);

	if (pid == 0)
		child_become(&(struct child_job){ argv.items, env.items, .dir = g->top }, stdio);
	if (pid < 0)
		return -1;
	int status = child_wait(pid, call.as_user ? -1 : QUIET_TIMEOUT_MS);

	if (status < 0) {
		child_kill(pid);
		return err_set(e, 0, "git %s did not end", call.args[0]);
	}
	if (out)
		read_output(output, out);
	read_output(errors, &said);
	if (status)
		err_set(e, 0, "git %s failed: %s", call.args[0], text_trim(said.data));
	return status;
}

char *hostgit_text(const struct hostgit *g, struct hostgit_call call, struct err *e)
{
	AUTO_BUF struct buf out = { 0 };

	if (hostgit_run(g, call, &out, e) != 0)
		return NULL;
	return xstrndup(out.data, out.len - text_ends(out.data, "\n"));
}

/* A record is the key, a newline, the value and a NUL. */
static int find_filters(struct hostgit *g, struct err *e)
{
	AUTO_BUF struct buf out = { 0 };
	int status =
		hostgit_run(g,
			    (struct hostgit_call){ HOSTGIT("config", "-z", "--get-regexp",
							   "^filter\\..*\\.(clean|process)$") },
			    &out, e);

	if (status < 0 || status > 1)
		return -1;
	if (out.len == OUTPUT_MAX)
		return err_set(e, 0, "git's config has too many filters");
	for (char *at = out.data, *next; at < out.data + out.len; at = next) {
		next = at + strlen(at) + 1;
		char *key = strsep(&at, "\n");
		char *name = text_starts(key, "filter.") ? key + strlen("filter.") : "";
		char *dot = strrchr(name, '.');

		if (!dot)
			return err_set(e, 0, "git's list of its filters cannot be read");
		*dot = '\0';
		AUTO_FREE char *earlier = js_bytes(json_object_get(g->filters, name));
		AUTO_FREE char *all = xasprintf("%s%s%s", earlier ? earlier : "",
						earlier ? "; " : "", at ? at : "");

		json_object_set_new_nocheck(g->filters, name, js_text(all));
	}
	return 0;
}

static void make_environment(struct hostgit *g, const struct strv *writable)
{
	static const char *const redirections[] = { "GIT_DIR",        "GIT_WORK_TREE",
						    "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY",
						    "GIT_COMMON_DIR", "GIT_CONFIG" };

	child_environment(writable, &g->env);
	for (size_t i = 0; i < COUNT(redirections); i++)
		strv_setenv(&g->env, redirections[i], NULL);
	/* The agent can write refs/replace, and can remove an object so that git fetches it. */
	strv_setenv(&g->env, "GIT_NO_REPLACE_OBJECTS", "1");
	strv_setenv(&g->env, "GIT_NO_LAZY_FETCH", "1");
	configure(&g->env, "core.fsmonitor", "false");
	/* It would go on in the background, and run a hook when the agent is no longer paused. */
	configure(&g->env, "maintenance.auto", "false");
	configure(&g->env, "gc.auto", "0");
}

/* Git passes over a .git that is broken, for a repository further up. */
static int check_place(const struct hostgit *g, struct err *e)
{
	AUTO_FREE char *expected = xasprintf("%s\n%s", g->git_dir, g->top);
	AUTO_FREE char *found =
		hostgit_text(g,
			     (struct hostgit_call){ HOSTGIT("rev-parse", "--absolute-git-dir",
							    "--show-toplevel") },
			     e);

	if (found && strcmp(found, expected) != 0)
		return err_set(e, 0, "git does not take %s for the repository of %s", g->git_dir,
			       g->top);
	return found ? 0 : -1;
}

int hostgit_open(struct hostgit *g, const json_t *request, struct err *e)
{
	AUTO_FREE char *workspace = js_bytes(json_object_get(request, "workspace"));
	AUTO_FREE char *session = js_bytes(json_object_get(request, "session"));
	AUTO_STRV struct strv writable = { 0 };
	struct project p = { 0 };

	if (workspace)
		project_find(workspace, &p);
	*g = (struct hostgit){ .top = p.top,
			       .git_dir = p.git_dir,
			       .common_dir = p.common_dir,
			       .session = -1,
			       .filters = json_object() };
	if (!workspace || !session || !g->top)
		return err_set(e, 0, "the workspace is not in a git repository");
	const char *below = workspace + strlen(g->top);

	g->prefix = *below ? xasprintf("%s/", below + 1) : xstrdup("");
	if ((g->session = open(session, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
		return err_set(e, errno, "open %s", session);
	js_to_strv(json_object_get(request, "writable"), &writable);
	strv_add(&writable, g->top);
	if (!(g->program = child_find("git", &writable))) {
		err_set(e, 0, "git was not found outside the agent's reach");
		return err_install(e, "git");
	}
	make_environment(g, &writable);
	return check_place(g, e) < 0 ? -1 : find_filters(g, e);
}

void hostgit_close(struct hostgit *g)
{
	free(g->program);
	free(g->top);
	free(g->git_dir);
	free(g->common_dir);
	free(g->prefix);
	fd_drop(&g->session);
	strv_free(&g->env);
	json_decref(g->filters);
}

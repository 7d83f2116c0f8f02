/* Running git, and finding out what the git that runs the filter is doing. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "session/inside/gitfilter/private.h"

enum { ANCESTORS_MAX = 8, CHUNK = 65536 };

#define LIST(...) ((const char *const[]){ __VA_ARGS__, NULL })

void filter_read_all(int fd, struct buf *out)
{
	for (ssize_t got; (got = fd_read_full(fd, buf_reserve(out, CHUNK), CHUNK)) > 0;)
		buf_resize(out, out->len + (size_t)got);
	buf_resize(out, out->len);
}

bool filter_run(const char *const argv[], const struct buf *input, struct buf *out, bool quiet)
{
	AUTO_FD int in = memfd_create("input", MFD_CLOEXEC), from = -1, to = -1;
	int status;

	if (in < 0 || (input && fd_write_all(in, input->data, input->len) < 0) ||
	    lseek(in, 0, SEEK_SET) < 0 || fd_pipe(&from, &to) < 0)
		return false;

	pid_t pid = fork();

	if (pid == 0) {
		if (quiet)
			dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO);
		if (dup2(in, STDIN_FILENO) >= 0 && dup2(to, STDOUT_FILENO) >= 0)
			execvp(argv[0], (char *const *)argv);
		_exit(127);
	}
	fd_drop(&to);
	filter_read_all(from, out);
	return pid > 0 && waitpid(pid, &status, 0) == pid && status == 0;
}

void filter_split(const struct buf *bytes, struct strv *out)
{
	for (size_t at = 0; at < bytes->len; at += strlen(bytes->data + at) + 1)
		strv_add(out, bytes->data + at);
}

static void read_proc(pid_t pid, const char *name, struct buf *out)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/%s", pid, name);
	AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);

	filter_read_all(fd, out);
}

static pid_t parent_of(pid_t pid)
{
	AUTO_BUF struct buf status = { 0 };

	read_proc(pid, "status", &status);

	const char *line = strstr(buf_text(&status), "\nPPid:");

	return line ? (pid_t)strtol(line + strlen("\nPPid:"), NULL, 10) : 0;
}

static bool is_one_of(const char *word, const char *const list[])
{
	for (; *list; list++)
		if (strcmp(word, *list) == 0)
			return true;
	return false;
}

/* A process's subcommand and what follows that. False if it is not git. */
static bool read_command(pid_t pid, struct strv *words)
{
	AUTO_BUF struct buf line = { 0 };

	read_proc(pid, "cmdline", &line);
	filter_split(&line, words);
	if (!words->count)
		return false;

	char *name = basename(words->items[0]);

	if (text_starts(name, "git-")) {
		memmove(words->items[0], name + strlen("git-"), strlen(name) - strlen("git-") + 1);
		return true;
	}
	if (strcmp(name, "git") != 0)
		return false;
	strv_remove(words, 0);
	while (words->count && words->items[0][0] == '-') {
		if (words->count > 1 &&
		    is_one_of(words->items[0],
			      LIST("-C", "-c", "--git-dir", "--work-tree", "--namespace",
				   "--config-env", "--attr-source")))
			strv_remove(words, 0);
		strv_remove(words, 0);
	}
	return words->count > 0;
}

/* Pathspecs are relative to where the user ran git, which has since moved to the top. */
static bool is_matched(const char *path, const struct strv *specs, bool untracked)
{
	const char *prefix = getenv("GIT_PREFIX");
	AUTO_STRV struct strv argv = { 0 }, matches = { 0 };
	AUTO_BUF struct buf out = { 0 };

	strv_split(&argv, "env -u GIT_DIR -u GIT_WORK_TREE -u GIT_INDEX_FILE git -C", " ");
	strv_add(&argv, prefix && *prefix ? prefix : ".");
	strv_split(&argv, untracked ? "ls-files -zco --full-name --" : "ls-files -z --full-name --",
		   " ");
	strv_add_all(&argv, specs->items);
	if (!filter_run((const char *const *)argv.items, NULL, &out, true))
		return true;
	filter_split(&out, &matches);
	return strv_has(&matches, path);
}

/* Every commit hashes the changed files, but only these take them from the working tree. */
static bool commit_takes(const struct strv *words, const char *path)
{
	AUTO_STRV struct strv specs = { 0 };
	bool options = true;

	for (size_t i = 1; i < words->count; i++) {
		const char *word = words->items[i];
		size_t flags = strcspn(word, "mFCctuS");

		if (!options || word[0] != '-')
			strv_add(&specs, word);
		else if (strcmp(word, "--") == 0)
			options = false;
		else if (word[1] != '-'
				 ? strcspn(word, "ap") < flags
				 : is_one_of(word, LIST("--all", "--patch", "--interactive")) ||
					   text_starts(word, "--pathspec-from-file"))
			return true;
		else if (word[1] != '-')
			i += word[flags] && strchr("mFCct", word[flags]) && !word[flags + 1];
		else
			i += is_one_of(word,
				       LIST("--message", "--file", "--author", "--date",
					    "--template", "--reuse-message", "--reedit-message",
					    "--fixup", "--squash", "--cleanup", "--trailer"));
	}
	return specs.count && is_matched(path, &specs, false);
}

/* Writing the index also hashes any file that changed in the same second as the last index. */
static bool add_takes(const struct strv *words, const char *path)
{
	AUTO_STRV struct strv specs = { 0 };
	bool options = true;

	for (size_t i = 1; i < words->count; i++) {
		const char *word = words->items[i];

		if (!options || word[0] != '-')
			strv_add(&specs, word);
		else if (is_one_of(word, LIST("--refresh", "--really-refresh")))
			return false;
		else if (text_starts(word, "--pathspec-from-file") || strcmp(word, "--stdin") == 0)
			return true;
		options &= strcmp(word, "--") != 0;
	}
	return !specs.count || is_matched(path, &specs, true);
}

static bool command_stores(const struct strv *words, const char *path)
{
	const char *name = words->items[0];

	if (strcmp(name, "commit") == 0)
		return commit_takes(words, path);
	if (strcmp(name, "hash-object") == 0)
		return strv_has(words, "-w");
	return is_one_of(name, LIST("add", "stage", "update-index")) && add_takes(words, path);
}

/*
 * git asks in the same way whether it compares or stores, so only its arguments tell. It runs more
 * gits for some of its work.
 */
enum filter_use filter_use_of(const char *path)
{
	bool found = false, stores = false;
	pid_t pid = getppid();

	for (int i = 0; i < ANCESTORS_MAX && pid > 0; i++, pid = parent_of(pid)) {
		AUTO_STRV struct strv words = { 0 };

		if (!read_command(pid, &words)) {
			if (found)
				break;
			continue;
		}
		if (strcmp(words.items[0], "stash") == 0)
			return USE_STASH;
		if (is_one_of(words.items[0], LIST("blame", "annotate")))
			return USE_SHOW;
		found = true;
		stores |= command_stores(&words, path);
	}
	return stores || !found ? USE_STORE : USE_COMPARE;
}

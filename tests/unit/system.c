/* Files, children, the jail and the channel. HOME is a throw-away directory. */
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <cmocka.h>

#include "base/child.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/jail.h"
#include "base/mem.h"
#include "base/unix.h"
#include "session/protocol/jsonl.h"

static void put(const char *path, const char *text)
{
	struct err e;

	assert_int_equal(file_replace(AT_FDCWD, path, text, strlen(text), false, &e), 0);
}

static int enter_home(UNUSED void **state)
{
	const char *home = getenv("HOME");

	return home ? chdir(home) : -1;
}

static void a_link_below_a_directory_is_not_followed(UNUSED void **state)
{
	AUTO_BUF struct buf out = { 0 };
	struct err e;

	assert_int_equal(file_make_dirs(AT_FDCWD, "read/sub", 0700, &e), 0);
	put("read/sub/plain", "plain");
	put("canary", "canary");
	assert_int_equal(symlink("..", "read/up") | mkfifo("read/fifo", 0600), 0);

	AUTO_FD int dir = open("read", O_PATH | O_CLOEXEC);
	assert_int_equal(file_read_beneath(dir, "up/canary", 99, &out, &e), -1);
	assert_int_equal(file_read_beneath(dir, "../canary", 99, &out, &e), -1);
	assert_int_equal(file_read_beneath(dir, "fifo", 99, &out, &e), -1);
	assert_int_equal(file_read_beneath(dir, "sub/plain", 99, &out, &e), 0);
	assert_string_equal(out.data, "plain");
}

static void an_endless_file_is_refused_at_the_limit(UNUSED void **state)
{
	AUTO_BUF struct buf out = { 0 };
	struct err e;

	assert_int_equal(file_read(AT_FDCWD, "/dev/zero", 1 << 20, &out, &e), -1);
	assert_int_equal(e.code, EFBIG);
}

static void a_deep_locked_tree_is_removed_and_its_links_are_not_followed(UNUSED void **state)
{
	struct err e;

	assert_int_equal(
		mkdir("tree", 0700) | mkdir("kept", 0700) | symlink("../kept", "tree/link"), 0);
	put("kept/file", "kept");
	int dir = open("tree", O_PATH | O_CLOEXEC);
	for (int depth = 0; depth < 3000; depth++) {
		AUTO_FD int parent = dir;

		assert_int_equal(mkdirat(parent, "d", depth == 2999 ? 0 : 0300), 0);
		dir = openat(parent, "d", O_PATH | O_CLOEXEC);
	}
	close(dir);
	assert_int_equal(file_remove_tree(AT_FDCWD, "tree", &e), 0);
	assert_int_equal(access("tree", F_OK), -1);
	assert_int_equal(access("kept/file", F_OK), 0);
}

static void a_newer_or_damaged_record_is_refused(UNUSED void **state)
{
	struct err e;

	put("record", "{\"version\": 2}");
	assert_null(js_load(AT_FDCWD, "record", 1, &e));
	assert_non_null(strstr(e.text, "upgrade"));
	AUTO_JSON json_t *known = js_load(AT_FDCWD, "record", 2, &e);
	assert_non_null(known);
	put("record", "{\"version\": 1,\n");
	assert_null(js_load(AT_FDCWD, "record", 1, &e));
	assert_non_null(strstr(e.text, "damaged at line 2"));
}

static void a_job_gets_its_input_and_gives_its_output_and_status(UNUSED void **state)
{
	AUTO_BUF struct buf out = { 0 }, errors = { 0 };
	struct child_job job = {
		.argv = (char *[]){ "/bin/sh", "-c", "cat; echo no >&2; exit 3", NULL },
		.input = "yes",
		.out = &out,
		.errors = &errors,
	};
	struct err e;

	assert_int_equal(child_run(&job, &e), 3);
	assert_string_equal(out.data, "yes");
	assert_string_equal(errors.data, "no\n");
}

static void an_endless_job_is_cut_off(UNUSED void **state)
{
	AUTO_BUF struct buf out = { 0 };
	struct child_job job = { .argv = (char *[]){ "/usr/bin/yes", NULL },
				 .out = &out,
				 .max = 100,
				 .timeout_ms = 200 };
	struct err e;

	assert_int_equal(child_run(&job, &e), -1);
	assert_int_equal(e.code, ETIMEDOUT);
	assert_in_range(out.len, 0, 100);
}

static void no_program_is_taken_from_a_writable_place(UNUSED void **state)
{
	AUTO_STRV struct strv writable = { 0 };
	struct err e;

	assert_int_equal(file_make_dirs(AT_FDCWD, "venv/bin", 0700, &e), 0);
	put("venv/bin/sh", "");
	assert_int_equal(chmod("venv/bin/sh", 0700), 0);
	AUTO_FREE char *bin = realpath("venv/bin", NULL);
	setenv("PATH", bin, 1);
	AUTO_FREE char *trusting = child_find("sh", NULL);
	strv_add(&writable, bin);
	AUTO_FREE char *wary = child_find("sh", &writable);
	assert_non_null(strstr(trusting, "venv"));
	assert_null(strstr(wary, "venv"));
}

enum {
	COULD_READ_ALLOWED = 1,
	COULD_READ_OTHER = 2,
	COULD_WRITE = 4,
	COULD_SOCKET = 8,
	COULD_FORK = 16,
	COULD_SIGNAL = 32
};

static int try_in_jail(struct jail jail)
{
	struct err e;
	pid_t pid = child_fork("jailed", NULL, 0, &e);

	if (pid != 0)
		return child_wait(pid, -1);
	if (jail_enter(&jail, &e) < 0)
		_exit(255);
	pid = fork();
	if (pid == 0)
		_exit(0);
	_exit((open("allowed/file", O_RDONLY) < 0 ? 0 : COULD_READ_ALLOWED) |
	      (open("other", O_RDONLY) < 0 ? 0 : COULD_READ_OTHER) |
	      (mkdir("allowed/new", 0700) < 0 ? 0 : COULD_WRITE) |
	      (socket(AF_INET, SOCK_STREAM, 0) < 0 ? 0 : COULD_SOCKET) |
	      (pid < 0 ? 0 : COULD_FORK) | (kill(getppid(), 0) < 0 ? 0 : COULD_SIGNAL));
}

static void a_jail_gives_what_was_granted_and_no_more(UNUSED void **state)
{
	static const char *const allowed[] = { "allowed", NULL };

	assert_int_equal(mkdir("allowed", 0700), 0);
	put("allowed/file", "");
	put("other", "");
	assert_int_equal(try_in_jail((struct jail){ .grants = JAIL_KEEP_USER }), 0);
	assert_int_equal(try_in_jail((struct jail){ .grants = JAIL_NETWORK }), COULD_SOCKET);
	assert_int_equal(try_in_jail((struct jail){ JAIL_KEEP_USER, allowed, NULL }),
			 COULD_READ_ALLOWED);
	assert_int_equal(try_in_jail((struct jail){ JAIL_KEEP_USER | JAIL_THREADS, NULL, allowed }),
			 COULD_READ_ALLOWED | COULD_WRITE);
}

static void a_socket_is_private_at_a_path_of_any_length(UNUSED void **state)
{
	AUTO_FREE char *dir = xasprintf("%0200d", 0);
	AUTO_FREE char *path = xasprintf("%s/socket", dir);
	struct stat st;

	assert_int_equal(mkdir(dir, 0700), 0);
	AUTO_FD int listener = unix_listen(path);
	AUTO_FD int sock = unix_connect(path);
	assert_true(listener >= 0 && sock >= 0);
	assert_int_equal(stat(path, &st), 0);
	assert_int_equal(st.st_mode & 077, 0);
}

struct heard {
	int messages, descriptors;
	bool closed;
};

static void on_message(void *arg, struct jsonl_message *m)
{
	struct heard *heard = arg;

	assert_int_equal(js_int(m->body, "n", -1), heard->messages++);
	assert_int_equal(m->fds[0] >= 0, js_bool(m->body, "carries"));
	heard->descriptors += m->fds[0] >= 0;
}

static void on_closed(void *heard)
{
	((struct heard *)heard)->closed = true;
}

static const struct jsonl_handlers handlers = { on_message, on_closed, NULL };

static void descriptors_stay_with_their_messages_behind_a_backlog(UNUSED void **state)
{
	AUTO_FREE char *padding = xasprintf("%09000d", 0);
	struct heard heard = { 0 }, unheard = { 0 };
	int one, other, carried = STDERR_FILENO;

	assert_int_equal(fd_pair(&one, &other), 0);
	struct jsonl *sender = jsonl_new(NULL, one, &handlers, &unheard);
	struct jsonl *receiver = jsonl_new(NULL, other, &handlers, &heard);
	for (int n = 0; n < 200; n++)
		jsonl_send_fds(
			sender,
			json_pack("{si sb ss}", "n", n, "carries", n % 2, "padding", padding),
			&carried, (size_t)n % 2);
	assert_true(jsonl_backlog(sender) > 0);
	while (heard.messages < 200) {
		jsonl_pump(sender, 0);
		assert_int_equal(jsonl_pump(receiver, 10000), 0);
	}
	assert_int_equal(heard.descriptors, 100);
	jsonl_free(sender);
	assert_int_equal(jsonl_pump(receiver, 10000), -1);
	assert_true(heard.closed);
	jsonl_free(receiver);
}

static void nonsense_closes_a_channel(UNUSED void **state)
{
	static const char *const lines[] = { "[1]\n", "{\n", "{\"fds\": 1}\n", "{\"fds\": -1}\n",
					     "no end" };

	for (size_t i = 0; i < COUNT(lines); i++) {
		AUTO_FREE char *bytes = xasprintf("%s%30000s", lines[i], "");
		struct heard heard = { 0 };
		AUTO_FD int peer = -1;
		int sock;

		assert_int_equal(fd_pair(&peer, &sock), 0);
		struct jsonl *c = jsonl_new(NULL, sock, &handlers, &heard);
		for (size_t sent = 0; !heard.closed && sent < 2 * (size_t)JSONL_LINE_MAX;
		     sent += strlen(bytes)) {
			assert_int_equal(fd_write_all(peer, bytes, strlen(bytes)), 0);
			jsonl_pump(c, 10000);
		}
		assert_true(heard.closed);
		assert_int_equal(heard.messages, 0);
		jsonl_free(c);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_link_below_a_directory_is_not_followed),
		cmocka_unit_test(an_endless_file_is_refused_at_the_limit),
		cmocka_unit_test(a_deep_locked_tree_is_removed_and_its_links_are_not_followed),
		cmocka_unit_test(a_newer_or_damaged_record_is_refused),
		cmocka_unit_test(a_job_gets_its_input_and_gives_its_output_and_status),
		cmocka_unit_test(an_endless_job_is_cut_off),
		cmocka_unit_test(no_program_is_taken_from_a_writable_place),
		cmocka_unit_test(a_jail_gives_what_was_granted_and_no_more),
		cmocka_unit_test(a_socket_is_private_at_a_path_of_any_length),
		cmocka_unit_test(descriptors_stay_with_their_messages_behind_a_backlog),
		cmocka_unit_test(nonsense_closes_a_channel),
	};
	return cmocka_run_group_tests(tests, enter_home, NULL);
}

/* A replica of a temporary directory, under a guard that the tests make up. */
#pragma once

#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/filesync/private.h"

#define INSIDE "../own/" COPIES_FILES

struct rig {
	char top[32];
	struct replica_options options;
	struct strv apart;
	struct replica *replica;
	unsigned news[REPLICA_LEFT_OVER + 1];
	struct strv asked, opened; /* "ACT PATH" for each change that went, and each path. */
	int held;                  /* The verdict for a path that has "held" in it. */
	const char *meanwhile;     /* A script for the host, between a verdict and the change. */
	const char *denied;        /* A file that starts so is refused. */
	bool revealed;
};

static int run(const struct rig *t, const char *dir, const char *script)
{
	AUTO_FREE char *command =
		xasprintf("cd %s/host/%s && set -e && { %s\n}", t->top, dir, script);

	return system(command);
}
#define host(t, script) assert_int_equal(run(t, ".", script), 0)
#define inside(t, script) assert_int_equal(run(t, INSIDE, script), 0)

bool guard_hides(UNUSED const struct guard *g, const char *path)
{
	return paths_within(path, "hidden");
}

void guard_meet(UNUSED struct guard *g, UNUSED const char *path, UNUSED unsigned char type)
{
}

void guard_note_read(struct guard *g, const char *path)
{
	strv_add(&((struct rig *)g)->opened, path);
}

enum guard_writing guard_writing(struct guard *g, const struct file_ref *file)
{
	bool masked = !((struct rig *)g)->revealed && strstr(file->path, "masked");

	return masked ? WRITING_WHOLE : WRITING_DIRECT;
}

/* In a masked file each digit reads as #. */
ssize_t guard_read(struct guard *g, const struct file_ref *file, void *bytes, size_t size,
		   off_t offset)
{
	ssize_t n = pread(file->fd, bytes, size, offset);

	for (char *c = bytes; guard_writing(g, file) && c < (char *)bytes + n; c++)
		if (*c >= '0' && *c <= '9')
			*c = '#';
	return n;
}

int guard_begin(struct guard *g, struct file_change *change)
{
	static const char *const kinds[] = {
		[CHANGE_REPLACE] = "write",   [CHANGE_MODE] = "mode",
		[CHANGE_METADATA] = "times",  [CHANGE_MKDIR] = "mkdir",
		[CHANGE_SYMLINK] = "symlink", [CHANGE_LINK] = "link",
		[CHANGE_RENAME] = "rename",   [CHANGE_REMOVE] = "remove",
	};
	struct rig *t = (struct rig *)g;
	char start[16] = "";

	if (guard_hides(g, change->at.path))
		return EROFS;
	if (strstr(change->at.path, "held") && t->held)
		return t->held;
	if (change->kind == CHANGE_REPLACE && t->denied &&
	    pread(change->content, start, sizeof start - 1, 0) > 0 && text_starts(start, t->denied))
		return EACCES;
	change->merged = change->kind == CHANGE_REPLACE && guard_writing(g, &change->at);
	if (change->merged)
		buf_puts(&change->real, "key=123\nmerged\n");
	strv_addf(&t->asked, "%s %s", kinds[change->kind], change->at.path);
	if (t->meanwhile)
		host(t, mem_take(&t->meanwhile));
	return GUARD_GO;
}

void guard_end(UNUSED struct guard *g, struct file_change *change, UNUSED int error)
{
	buf_free(&change->real);
	change->merged = false;
}

static void on_news(void *arg, enum replica_news what, UNUSED const char *path, UNUSED int error)
{
	((struct rig *)arg)->news[what]++;
}

static void on_changed(UNUSED void *arg, UNUSED const char *path)
{
}

static void on_busy(UNUSED void *arg, UNUSED int64_t paths)
{
}

static void start(struct rig *t)
{
	struct err e = { 0 };

	t->replica = replica_new(&t->options);
	replica_start(t->replica, &e);
	assert_string_equal(e.text, "");
}

static void settle(struct rig *t)
{
	replica_flush(t->replica, false);
}

UNUSED static void assert_alike(struct rig *t)
{
	settle(t);
	host(t, "diff -r --no-dereference -x hidden -x '*masked*' . " INSIDE);
}

UNUSED static void assert_asked(struct rig *t, const char *expected)
{
	settle(t);
	AUTO_FREE char *all = strv_join(&t->asked, ", ");

	assert_string_equal(all, expected);
	strv_free(&t->asked);
}

static int open_below(const struct rig *t, const char *name)
{
	AUTO_FREE char *path = xasprintf("%s/%s", t->top, name);

	assert_int_equal(mkdir(path, 0755), 0);
	return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static int set_up(void **state)
{
	struct rig *t = *state = xcalloc(1, sizeof *t);

	strcpy(t->top, "/tmp/bg-replica-XXXXXX");
	assert_non_null(mkdtemp(t->top));
	strv_add(&t->apart, "d/mounted");
	t->options = (struct replica_options){ .root = open_below(t, "host"),
					       .own = open_below(t, "own"),
					       .boot = "first",
					       .apart = &t->apart,
					       .uid = getuid(),
					       .gid = getgid(),
					       .guard = (struct guard *)t,
					       .news = on_news,
					       .changed = on_changed,
					       .busy = on_busy,
					       .arg = t };
	host(t,
	     "echo base > f; mkdir d; echo deep > d/g; echo key > hidden; echo key=123 > masked");
	start(t);
	return 0;
}

static int tear_down(void **state)
{
	AUTO_FREE struct rig *t = *state;

	replica_free(t->replica);
	close(t->options.root);
	close(t->options.own);
	strv_free(&t->apart);
	strv_free(&t->asked);
	strv_free(&t->opened);
	return file_remove_tree(AT_FDCWD, t->top, &(struct err){ 0 });
}

/* As if it had been killed. */
UNUSED static void stop(struct rig *t)
{
	replica_free(mem_take(&t->replica));
}

UNUSED static void finish(struct rig *t)
{
	replica_drain(t->replica);
	assert_int_equal(replica_discard(t->replica, &(struct err){ 0 }), 0);
}

UNUSED static void assert_both_kept(struct rig *t)
{
	assert_alike(t);
	host(t,
	     "test $(cat f) = ours -a $(cat f.guest-conflict) = them -a $(ls -d f* | wc -l) = 2");
	assert_int_equal(t->news[REPLICA_KEPT_BOTH], 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

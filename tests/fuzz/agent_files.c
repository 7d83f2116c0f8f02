/* Small formats that an agent can write. The first byte says which the rest is. */
#include <stdint.h>
#include <sys/mman.h>
#include <sys/wait.h>

/* The code that follows it has other uses for these names. */
#define entry search_entry
#define stamp_of layer_stamp_of
#define bytes layer_bytes
#include "backends/guest/vm/layer_archive.c" /* NOLINT: only the guest init has it. */
#undef entry
#undef stamp_of
#undef bytes

#include "base/file.h"
#include "base/jsonc.h"
#include "session/filesync/sqlite.h"
#include "session/guard/holds/line_diff.h"
#include "session/policy/question.h"
#include "session/screen/glance.h"
#include "session/worker/git/hook_changes.h"
#include "session/worker/transfer/armed.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int file_of(const char *start, const struct buf *rest)
{
	int fd = memfd_create("input", MFD_CLOEXEC);

	if (fd_write_all(fd, start, strlen(start)) < 0 ||
	    fd_write_all(fd, rest->data, rest->len) < 0)
		abort();
	return fd;
}

static const struct buf *proc_file;

/* The input is each file in /proc, and no program is started. */
#define open(path, flags) ((void)(path), file_of("", proc_file))
#define fork() (-1)
#include "session/inside/gitfilter/git.c" /* NOLINT: only git's filter has it. */
#undef open
#undef fork

static void as_command_line(struct buf *input)
{
	AUTO_STRV struct strv words = { 0 };

	proc_file = input;
	parent_of(1);
	if (read_command(1, &words))
		command_stores(&words, "a");
}

/* A workspace in which a name tells its kind. Every file has one text, and every link another. */
static struct {
	const char *text, *link;
	unsigned finds, reads;
} workspace;

enum { FINDS_MAX = 100, READS_MAX = 3, WORKSPACE_TEXT_MAX = 128 };

int tree_view_find(UNUSED const struct tree_view *v, UNUSED const struct entry *top,
		   const char *path, struct entry_ref *out, UNUSED struct err *e)
{
	const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
	enum entry_kind kind = *name == 'l'          ? ENTRY_LINK
			       : strchr("d.", *name) ? ENTRY_DIR
						     : ENTRY_FILE;

	if (*path == '/' || strcmp(name, "..") == 0)
		abort();
	*out = (struct entry_ref){ .copy = { .name = "", .mode = 0755 } };
	out->copy.kind = workspace.finds++ < FINDS_MAX ? (uint8_t)kind : ENTRY_NONE;
	return 0;
}

int tree_view_read(UNUSED const struct tree_view *v, const struct entry *entry, UNUSED uint64_t max,
		   struct buf *out, UNUSED struct err *e)
{
	buf_resize(out, out->len);
	if (entry_is_blob(entry) && workspace.reads++ < READS_MAX)
		buf_puts(out, entry->kind == ENTRY_LINK ? workspace.link : workspace.text);
	return 0;
}

/* clang-format off */
struct entry_ref entry_ref_of(const struct entry *entry)
{ return (struct entry_ref){ .live = entry }; }
const struct entry *entry_ref_get(const struct entry_ref *h)
{ return h->copy.kind == ENTRY_NONE ? h->live : &h->copy; }
const struct entry *tree_view_as_file(const struct entry *entry)
{ return entry_is_blob(entry) ? entry : NULL; }
bool tree_view_is_git_bookkeeping(UNUSED const struct pair *p) { return false; }
int tree_view_list(UNUSED const struct tree_view *v, UNUSED const struct entry *entry,
		   UNUSED struct listing *out, UNUSED struct err *e) { return 0; }
bool tree_view_same_at(UNUSED const struct tree_view *v, UNUSED const struct entry *one,
		       UNUSED const struct entry *other, UNUSED const char *path) { return true; }
int tree_view_compare(UNUSED const struct tree_view *v, UNUSED const struct entry *before,
		      UNUSED const struct entry *after, UNUSED const struct entry *third,
		      UNUSED const struct comparison *c, UNUSED struct err *e) { return 0; }
int shown_add(UNUSED struct shown *s, UNUSED const char *path,
	      UNUSED unsigned old_mode, UNUSED unsigned mode,
	      UNUSED struct delta *d, UNUSED struct err *e) { return 0; }
void delta_free(struct delta *d) { buf_free(&d->before); buf_free(&d->after); }
/* clang-format on */

static void fill_workspace(struct buf *input)
{
	if (input->len > WORKSPACE_TEXT_MAX)
		buf_resize(input, WORKSPACE_TEXT_MAX);

	char *rest = input->data;

	workspace.text = strsep(&rest, "\f");
	workspace.link = rest ? rest : "d";
	workspace.finds = workspace.reads = 0;
}

static void as_hook(struct buf *input)
{
	struct node top = { 0 };
	struct tree_view view = { .file_index = &(struct file_index){ .top = &top } };

	fill_workspace(input);
	AUTO_JSON json_t *commands = json_pack("[o]", json_string_nocheck(workspace.text));

	hook_changes_find(
		&(struct hook_request){ .view = &view, .root = "/w", .commands = commands },
		&(struct shown){ 0 }, &(struct err){ 0 });
}

/* An included config stays armed. The repository is outside, since its own hooks take long. */
static void as_git_config(struct buf *input)
{
	AUTO_STRV struct strv settings = { 0 };
	struct armed armed = { .workspace = "/w", .top = "/", .settings = &settings };

	fill_workspace(input);
	strv_add(&settings, "include.path\n/w/shared");
	strv_add(&settings, workspace.link);
	armed_find(&armed, NULL, NULL, &(struct err){ 0 });
	armed_has(&armed, workspace.link);
	if (!armed_has(&armed, "shared"))
		abort();
	armed_free(&armed);
}

static void as_sqlite_log(struct buf *input)
{
	AUTO_FD int log = file_of("", input), database = memfd_create("database", MFD_CLOEXEC);

	sqlite_play_log(log, database);
	sqlite_roll_back(log, database);
}

/* Nothing may appear beside the layer. */
static void as_layer(struct buf *input)
{
	char top[] = "/dev/shm/bg-layer-XXXXXX";
	AUTO_FD int archive = file_of(LAYER_ARCHIVE_MAGIC, input);
	AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", archive);
	AUTO_FREE char *upper = mkdtemp(top) ? xasprintf("%s/upper", top) : NULL;
	struct err e = { 0 };

	if (!upper || mkdir(upper, 0700) < 0)
		abort();
	layer_archive_unpack(path, upper, &e);
	if (file_remove_tree(AT_FDCWD, upper, &e) < 0 || rmdir(top) < 0)
		abort();
}

/* What is JSON already means the same. */
static void as_json_with_comments(struct buf *input)
{
	AUTO_JSON json_t *plain = json_loadb(input->data, input->len, 0, NULL);
	AUTO_JSON json_t *parsed = jsonc_parse("input", input, &(struct err){ 0 });

	if (plain && parsed && !json_equal(plain, parsed))
		abort();
}

static void as_two_versions(struct buf *input)
{
	AUTO_BUF struct buf old = { 0 }, now = { 0 }, hunks = { 0 };

	buf_add(&old, input->data, input->len / 2);
	buf_add(&now, input->data + old.len, input->len - old.len);
	if (line_diff(&old, &old, &hunks) && hunks.len)
		abort();
	line_diff(&old, &now, &hunks);
}

static void as_screens(struct buf *input)
{
	char *now = input->data;
	const char *typed = strsep(&now, "\f"), *before = now ? strsep(&now, "\f") : "";

	question_at_cursor(typed);
	question_in_menu(before);
	glance_last_word(typed);
	glance_same_words(typed, before);
	glance_shows(typed, before, now ? now : "");
	glance_grew_a_line(typed, before, now ? now : "");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_BUF struct buf input = { 0 };

	if (size < 2)
		return 0;
	buf_add(&input, data + 1, size - 1);
	(data[0] == 'Q'   ? as_sqlite_log
	 : data[0] == 'L' ? as_layer
	 : data[0] == 'J' ? as_json_with_comments
	 : data[0] == 'C' ? as_command_line
	 : data[0] == 'H' ? as_hook
	 : data[0] == 'G' ? as_git_config
	 : data[0] == 'D' ? as_two_versions
			  : as_screens)(&input);
	return 0;
}

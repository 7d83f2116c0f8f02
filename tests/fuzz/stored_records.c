/*
 * What the syncs, the guard, a store and the home helper read back from a disk. The first byte says
 * which the rest is.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "backends/filesync/host/ledger.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "session/filesync/private.h"
#include "session/guard/record/details.h"
#include "session/guard/record/reads.h"
#include "session/home/private.h"
#include "session/policy/gitindex.h"
#include "session/records/journal_reader.h"
#include "session/worker/store/lineage.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* No directory is watched or looked at. */
void observe_forget(UNUSED struct replica *r, UNUSED struct pair *p)
{
}

void observe_move(UNUSED struct replica *r, UNUSED struct pair *from, UNUSED struct pair *to)
{
}

int stamp_at(UNUSED int dir, UNUSED const char *name, struct stamp *out)
{
	*out = (struct stamp){ .mode = S_IFDIR, .inode = 1, .device = 2 };
	return 0;
}

bool stamp_same_file(const struct stamp *a, const struct stamp *b)
{
	return a->inode == b->inode;
}

/* Of a store, only its list of sealed files is read. */
int store_write_file(UNUSED struct store *s, UNUSED const char *name, UNUSED const void *bytes,
		     UNUSED size_t size, UNUSED bool durable, UNUSED struct err *e)
{
	return 0;
}

git_oid object_hash(UNUSED git_object_t type, UNUSED const void *bytes, UNUSED size_t size)
{
	return (git_oid){ 0 };
}

static char top[] = "/dev/shm/bg-stored-XXXXXX";

static void remove_top(void)
{
	file_remove_tree(AT_FDCWD, top, &(struct err){ 0 });
}

/* A directory in which that file has the input. */
static int directory_with(const char *name, const char *start, const struct buf *input)
{
	static int dir = -1;

	if (dir < 0 && mkdtemp(top) && atexit(remove_top) == 0)
		dir = open(top, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	AUTO_FD int fd = openat(dir, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	if (fd_write_all(fd, start, strlen(start)) < 0 ||
	    fd_write_all(fd, input->data, input->len) < 0)
		abort();
	return dir;
}

static void keep_paths(UNUSED void *arg, UNUSED int64_t paths)
{
}

/* Returns how many pairs it has agreed on. NOLINTNEXTLINE(misc-no-recursion) */
static size_t count_agreed(const struct replica *r, const struct pair *p)
{
	size_t count = p->agreed[HOST].mode != 0;

	if (count && !pair_by_inode(r, COPY, &p->agreed[COPY], NULL))
		abort();
	DICT_FOREACH (child, &p->children)
		count += count_agreed(r, child->value);
	return count;
}

static size_t load_and_rewrite(int dir)
{
	static struct replica r;

	memset(&r, 0, offsetof(struct replica, chunks));
	r.with = (struct replica_options){ .own = dir, .boot = "first", .busy = keep_paths };
	r.root = xmemdup(&(struct pair){ .name = "" }, sizeof *r.root);
	r.journal = -1;
	journal_load(&r, &(struct err){ 0 });
	size_t count = count_agreed(&r, r.root);

	if (journal_rewrite(&r) < 0)
		abort();
	fd_drop(&r.journal);
	pair_free(r.root);
	free(r.by_inode[HOST]);
	free(r.by_inode[COPY]);
	return count;
}

/* What it takes from a damaged journal, it writes as one that reads back whole. */
static void as_sync_journal(const struct buf *input)
{
	int dir = directory_with(COPIES_JOURNAL, "", input);
	size_t first = load_and_rewrite(dir);

	if (load_and_rewrite(dir) != first)
		abort();
}

static void keep_busy(UNUSED void *arg)
{
}

static void as_ledger(const struct buf *input)
{
	static const struct vm_mounts none;
	AUTO_FD int fd = memfd_create("ledger", MFD_CLOEXEC);
	struct sync *s = sync_new(
		&(struct sync_options){ .host = true, .mounts = &none, .busy = keep_busy });

	if (fd_write_all(fd, input->data, input->len) < 0 || lseek(fd, 0, SEEK_SET) < 0)
		abort();
	if (ledger_read(s, fd) == 0) {
		sync_rewind(s, 1);
		ledger_write(s, fd);
	}
	sync_free(s);
}

static bool restat(UNUSED void *arg, const char *path, struct git_stat *stat)
{
	stat->inode++;
	return *path & 1;
}

/* Only its caches may change. */
static void as_git_index(const struct buf *input)
{
	AUTO_BUF struct buf index = { 0 };

	buf_add(&index, input->data, input->len);
	if (gitindex_adapt(&index, input, 1000, restat, NULL) &&
	    gitindex_digest(&index) != gitindex_digest(input))
		abort();
}

static void check_read(UNUSED void *arg, const char *path, UNUSED int64_t time)
{
	free(xstrdup(path));
}

static bool check_entry(UNUSED void *arg, json_t *entry)
{
	return entry != NULL;
}

static void as_lists(const struct buf *input)
{
	struct reader attributes = { (const uint8_t *)input->data, input->len, false }, value;
	const char *name;

	while (details_next(&attributes, &name, &value))
		details_keeps(name);
	int dir = directory_with(READS_FILE, READS_MAGIC, input);

	reads_list(dir, &(off_t){ 0 }, check_read, NULL);
	journal_read_fd(openat(dir, READS_FILE, O_RDONLY | O_CLOEXEC), check_entry, NULL,
			&(struct err){ 0 });
}

static void as_lineage(const struct buf *input)
{
	struct store s = { .dir = directory_with("sealed-files", "bellglass sealed files 1\n",
						 input) };
	struct lineage l = { 0 };

	lineage_load(&l, &s);
	for (size_t i = 0; i < l.blobs.count; i++)
		if (!lineage_has_blob(&l, &l.blobs.items[i].oid) ||
		    !lineage_may_have_size(&l, l.blobs.items[i].offset))
			abort();
	lineage_free(&l);
}

#define WORDS(...)                                                                                 \
	{                                                                                          \
		(char *[]){ __VA_ARGS__, NULL }, COUNT(((char *[]){ __VA_ARGS__ })), 0             \
	}

/* A member that replaces is there afterwards, in any file that is an object. */
static void check_seeding(int dir)
{
	struct seed_member members[] = { { WORDS("a", "b"), "1", true },
					 { WORDS("a", "list", "-"), "\"x\"", true },
					 { WORDS("c", "d"), "{}", false } };
	struct seed seed = { "login", "", members, COUNT(members), NULL, 0 };
	AUTO_BUF struct buf text = { 0 };
	struct err e;

	if (seed_apply(dir, &seed, &e) < 0 || file_read(dir, "login", 16 << 20, &text, &e) < 0)
		abort();
	AUTO_JSON json_t *file = json_loadb(buf_text(&text), text.len, JSON_ALLOW_NUL, NULL);

	if (json_is_object(file) && js_int(json_object_get(file, "a"), "b", 0) != 1)
		abort();
}

/* Once it has been rewritten, no real token is found. */
static void check_tokens(int dir)
{
	struct token_file f = { "fuzz", "login", WORDS("a/access", "a/refresh"), .shared.fd = -1,
				.rewrite = true };
	struct tokens_found found = { 0 };
	struct err e = { 0 };

	if (token_file_read(dir, &f, &found, &e) < 0)
		return;
	f.rewrite = false;
	if (token_file_read(dir, &f, &found, &e) < 0 || found.access)
		abort();
}

/* No token but the one that was issued reaches other sessions. */
static void check_sharing(int dir, bool whole)
{
	AUTO_FD int draft = memfd_create("draft", MFD_CLOEXEC);
	struct login_exchange login = { "login",         WORDS("a"),
					.shared.fd = -1, .draft.fd = draft,
					.outward = true, .issued = WORDS("issued") };
	struct login_exchanged done = { 0 };
	struct err e = { 0 };

	login.member.count = !whole;
	login_file_exchange(dir, &login, &done, &e);
	lseek(draft, 0, SEEK_SET);
	AUTO_JSON json_t *shared = done.drafted ? json_loadfd(draft, 0, NULL) : NULL;
	const char *token = js_str(whole ? json_object_get(shared, "a") : shared, "access", "");

	if (*token && strcmp(token, "issued") != 0)
		abort();
	login.outward = false;
	login.shared.fd = draft;
	login_file_exchange(dir, &login, &done, &e);
}

/* After a form feed comes the record of what was seeded last time. */
static void as_home_file(const struct buf *input)
{
	struct buf file = { .data = input->data, .len = strcspn(input->data, "\f") };

	directory_with(".login.seeded", input->data + file.len + (file.len < input->len),
		       &(struct buf){ 0 });
	check_tokens(directory_with("login", "", &file));
	check_sharing(directory_with("login", "", &file), true);
	check_sharing(directory_with("login", "", &file), false);
	check_seeding(directory_with("login", "", &file));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_BUF struct buf input = { 0 };

	if (size < 2)
		return 0;
	buf_add(&input, data + 1, size - 1);
	(data[0] == 'J'   ? as_sync_journal
	 : data[0] == 'L' ? as_ledger
	 : data[0] == 'S' ? as_lineage
	 : data[0] == 'H' ? as_home_file
	 : data[0] == 'I' ? as_git_index
			  : as_lists)(&input);
	return 0;
}

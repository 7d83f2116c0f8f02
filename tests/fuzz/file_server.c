/*
 * The file server, with its guard, in a thread of this process. The input is a list of system
 * calls, which are sent as the requests that a kernel would make of them, over a socket that stands
 * for the device. No reply may have a secret, and what the agent may not change must stay.
 */
#include <linux/fuse.h>
#include <pthread.h>
#include <sanitizer/lsan_interface.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

int server_main(int argc, char *argv[]);
#define main server_main
#define _exit(status) abort()        /* NOLINT: its end would pass for success. */
#include "session/fileserver/main.c" /* NOLINT: it is in no library. */

#include "base/dir.h"
#include "base/file.h"
#include "base/ipc/await.h"
#include "secrets/local_key.h"
#include "session/guard/masks/mask_marks.h"
#include "session/guard/masks/mask_values.h"

#define SECRET "Zq7Lm2Xw9Rt4Vb8Nc3Kd6Hf5Jy1Ps0Ga2Ue4"
#define ENV "A=1\nSHOP_TOKEN=ghp_" SECRET "\nB=2\n"
#define HEAD "ref: refs/heads/main\n"

enum { CALLS_MAX = 40, HANDLES = 4, PIECE = 8, REPLY_MAX = 80 << 10, PATIENCE_MS = 15000 };

struct handle {
	uint64_t node, number;
	int flags;
};

static struct {
	char top[32], *root;
	char dir[16]; /* Below the root. Each input has a new one, since masks remember paths. */
	unsigned inputs;
	int device;
	struct channel *server;
	uint64_t unique;
	struct buf known; /* The id of each node that has been looked up. */
	struct handle handles[HANDLES];
	struct buf last_read;
	_Alignas(uint64_t) char reply[REPLY_MAX];
	size_t reply_size;
} kernel = { .top = "/dev/shm/bg-served-XXXXXX" };

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* It would hold the fuzzer too. */
int jail_enter(UNUSED const struct jail *jail, UNUSED struct err *e)
{
	return 0;
}

static void check(bool holds, const char *what)
{
	if (holds)
		return;
	fprintf(stderr, "it does not hold that %s\n", what);
	abort();
}
#define must(condition) check(condition, #condition)

static bool has_piece_of_secret(const void *bytes, size_t size, size_t piece)
{
	for (size_t at = 0; at + piece <= strlen(SECRET); at += piece / 2)
		if (memmem(bytes, size, &SECRET[at], piece))
			return true;
	return false;
}

/* The supervisor's part: it denies each held write, and knows no file outside. */

static void ignore(UNUSED void *arg, UNUSED struct message *m)
{
}

static void deny(UNUSED void *arg, struct message *m)
{
	const struct hold_request *asked = m->body;

	must(!has_piece_of_secret(asked->diff, strlen(asked->diff), PIECE));
	channel_send(kernel.server, MESSAGE(hold_answer, asked->id, HOLD_DENIED, { 0 }));
}

static void read_nothing(UNUSED void *arg, struct message *m)
{
	const struct hold_read *asked = m->body;

	channel_send(kernel.server, MESSAGE(hold_host_file, (char *)asked->path, asked->stamp, ""));
}

static void give_up(UNUSED void *arg, UNUSED const struct err *why)
{
	abort();
}

static void settle(void)
{
	AUTO_MESSAGE struct guard_settled *done =
		channel_await(kernel.server, MESSAGE(guard_settle, MOMENT_TASK),
			      guard_settled_layout, PATIENCE_MS, &(struct err){ 0 });

	must(done);
}

/* The kernel's part. */

static void send_request(uint32_t opcode, uint64_t node, struct bytes fixed, struct bytes rest)
{
	struct fuse_in_header in = { .len = (uint32_t)(sizeof in + fixed.size + rest.size),
				     .opcode = opcode,
				     .unique = kernel.unique += 2,
				     .nodeid = node };
	struct iovec parts[] = { { &in, sizeof in },
				 { (void *)fixed.data, fixed.size },
				 { (void *)rest.data, rest.size } };

	must(writev(kernel.device, parts, COUNT(parts)) == in.len);
}

/* Returns the reply's body, or NULL for an error. */
static const void *request(uint32_t opcode, uint64_t node, struct bytes fixed, struct bytes rest)
{
	const struct fuse_out_header *out = (void *)kernel.reply;
	struct pollfd fds[] = { { kernel.device, POLLIN, 0 },
				{ channel_fd(kernel.server), POLLIN, 0 } };

	send_request(opcode, node, fixed, rest);
	for (;;) {
		/* The fuzzer's alarm interrupts it. */
		must(TEMP_FAILURE_RETRY(poll(fds, COUNT(fds), PATIENCE_MS)) > 0);
		if (fds[1].revents)
			channel_pump(kernel.server, 0);
		if (!fds[0].revents)
			continue;
		ssize_t size = read(kernel.device, kernel.reply, sizeof kernel.reply);

		must(size >= (ssize_t)sizeof *out && size == out->len);
		must(!has_piece_of_secret(kernel.reply, (size_t)size, PIECE));
		must(!out->unique || out->unique == kernel.unique);
		kernel.reply_size = (size_t)size - sizeof *out;
		if (out->unique)
			return out->error ? NULL : out + 1;
	}
}
#define IN(type, ...) ((struct bytes){ &(struct type){ __VA_ARGS__ }, sizeof(struct type) })
#define NONE ((struct bytes){ "", 0 })

static struct bytes text(const char *string)
{
	return (struct bytes){ string, strlen(string) + 1 };
}

static uint64_t learn(const struct fuse_entry_out *entry)
{
	if (entry && entry->nodeid)
		buf_add(&kernel.known, &entry->nodeid, sizeof entry->nodeid);
	return entry ? entry->nodeid : 0;
}

/* A name in a directory. Either node is 0 if there is none. */
struct place {
	uint64_t dir, node;
	const char *name;
	mode_t mode;
};

static struct place look_up(uint64_t dir, const char *name)
{
	const struct fuse_entry_out *entry =
		dir ? request(FUSE_LOOKUP, dir, NONE, text(name)) : NULL;

	return (struct place){ dir, learn(entry), name, entry ? entry->attr.mode : 0 };
}

static uint64_t enter(uint64_t dir, const char *name)
{
	struct place at = look_up(dir, name);

	return S_ISDIR(at.mode) ? at.node : 0;
}

static struct place take_place(struct reader *in, uint64_t own)
{
	static const char *const names[] = { ".env",       "plain", "d",           "e",
					     ".git",       "HEAD",  "config",      "hooks",
					     "pre-commit", "a.pem", "config.lock", ".env.tmp",
					     "hidden",     "fixed", "x.db-shm",    ".env.example" };
	static const char *const dirs[][2] = {
		{ 0 },        { "d" },        { "e" }, { ".git" }, { ".git", "hooks" },
		{ "d", "e" }, { "e", ".git" }
	};
	unsigned byte = reader_u8(in), which = byte / COUNT(names) % (COUNT(dirs) + 1);
	uint64_t dir = which == COUNT(dirs) ? NODE_ROOT : own;

	for (size_t i = 0; which < COUNT(dirs) && i < 2 && dirs[which][i]; i++)
		dir = enter(dir, dirs[which][i]);
	return look_up(dir, names[byte % COUNT(names)]);
}

static void close_handle(struct handle *h)
{
	if (!h->node)
		return;
	request(FUSE_FLUSH, h->node, IN(fuse_flush_in, .fh = h->number, .lock_owner = h->number),
		NONE);
	request(FUSE_RELEASE, h->node, IN(fuse_release_in, .fh = h->number), NONE);
	h->node = 0;
}

static void open_place(struct handle *h, struct place at, unsigned how)
{
	uint32_t flags = (how & 3) % 3 | (how & 4 ? O_TRUNC : 0) | (how & 8 ? O_APPEND : 0);
	const struct fuse_open_out *opened = NULL;

	if (!at.node) {
		const struct fuse_entry_out *made = request(
			FUSE_CREATE, at.dir,
			IN(fuse_create_in, .flags = flags, .mode = S_IFREG | 0755), text(at.name));

		at.node = learn(made);
		opened = made ? (const void *)(made + 1) : NULL;
	}
	/* After ESTALE the kernel tries once more. */
	for (int i = 0; i < 2 && S_ISREG(at.mode) && !opened; i++)
		opened = request(FUSE_OPEN, at.node, IN(fuse_open_in, .flags = flags), NONE);
	if (opened)
		*h = (struct handle){ at.node, opened->fh, (int)flags };
}

/* Mostly small, as the files are. */
static uint64_t take_offset(struct reader *in)
{
	unsigned byte = reader_u8(in);

	return byte < 224 ? byte : (uint64_t)1 << (byte - 214);
}

/* The input's own bytes, or a part of what was last read, which may have a placeholder. */
static struct bytes take_bytes(struct reader *in)
{
	size_t size = reader_u8(in), from = size - 128;

	if (size >= 128)
		return from < kernel.last_read.len ? (struct bytes){ kernel.last_read.data + from,
								     kernel.last_read.len - from }
						   : NONE;
	const uint8_t *bytes = reader_take(in, size);

	return bytes ? (struct bytes){ bytes, size } : NONE;
}

static void use_handle(int call, struct handle *h, struct reader *in)
{
	uint64_t fh = h->number, offset = take_offset(in);
	bool reads = (h->flags & O_ACCMODE) != O_WRONLY, writes = h->flags & O_ACCMODE;
	struct bytes data = call == 'w' ? take_bytes(in) : NONE;
	uint32_t n = call == 'w' ? (uint32_t)data.size : reader_u8(in);
	const void *got;

	if (call == 'r' && reads &&
	    (got = request(FUSE_READ, h->node,
			   IN(fuse_read_in, .fh = fh, .offset = offset, .size = n * 16 + 1),
			   NONE))) {
		buf_resize(&kernel.last_read, 0);
		buf_add(&kernel.last_read, got, kernel.reply_size);
	} else if (call == 'w' && writes && n) {
		request(FUSE_WRITE, h->node,
			IN(fuse_write_in, .fh = fh, .offset = offset, .size = n,
			   .flags = (uint32_t)h->flags),
			data);
	} else if (call == 't' && writes) {
		request(FUSE_SETATTR, h->node,
			IN(fuse_setattr_in, .valid = FATTR_SIZE | FATTR_FH, .fh = fh,
			   .size = offset),
			NONE);
	} else if (call == 'f' && writes) {
		request(FUSE_FALLOCATE, h->node,
			IN(fuse_fallocate_in, .fh = fh, .offset = offset, .length = n / 4 + 1,
			   .mode = n % 4),
			NONE);
	} else if (call == 'k') {
		request(n & 4 ? FUSE_GETLK : FUSE_SETLK, h->node,
			IN(fuse_lk_in, .fh = fh, .owner = fh,
			   .lk = { offset, offset + n, n % 3, 0 },
			   .lk_flags = (n & 12) == 8 ? FUSE_LK_FLOCK : 0),
			NONE);
	} else if (call == 's' && n & 1) {
		request(FUSE_FSYNC, h->node, IN(fuse_fsync_in, .fh = fh), NONE);
	} else if (call == 's') {
		request(FUSE_LSEEK, h->node,
			IN(fuse_lseek_in, .fh = fh, .offset = offset,
			   .whence = n & 2 ? SEEK_DATA : SEEK_HOLE),
			NONE);
	}
}

static void make_name(int call, struct place at, struct reader *in)
{
	struct bytes given = call == 'S' ? take_bytes(in) : NONE;
	AUTO_FREE char *target = xstrndup(given.data, given.size);

	if (call == 'M')
		learn(request(FUSE_MKDIR, at.dir, IN(fuse_mkdir_in, .mode = 0755), text(at.name)));
	else if (call == 'N')
		learn(request(FUSE_MKNOD, at.dir, IN(fuse_mknod_in, .mode = reader_u16(in)),
			      text(at.name)));
	else if (*target)
		learn(request(FUSE_SYMLINK, at.dir, text(at.name), text(target)));
}

static void use_two_names(int call, struct place from, struct place to, uint32_t flags)
{
	AUTO_BUF struct buf names = { 0 };

	buf_add(&names, from.name, strlen(from.name) + 1);
	buf_add(&names, to.name, strlen(to.name) + 1);
	if (!to.dir || from.node == to.node)
		return;
	if (call == 'R')
		request(FUSE_RENAME2, from.dir,
			IN(fuse_rename2_in, .newdir = to.dir, .flags = flags),
			(struct bytes){ names.data, names.len });
	else if (!to.node && !S_ISDIR(from.mode))
		learn(request(FUSE_LINK, to.dir, IN(fuse_link_in, .oldnodeid = from.node),
			      text(to.name)));
}

static void list(uint64_t dir)
{
	const char *all = request(FUSE_READDIRPLUS, dir, IN(fuse_read_in, .size = 4096), NONE);

	for (size_t at = 0; all && at < kernel.reply_size;) {
		const struct fuse_direntplus *entry = (const void *)(all + at);

		learn(&entry->entry_out);
		at += FUSE_DIRENTPLUS_SIZE(entry);
	}
}

static void use_name(int call, struct place at, struct reader *in)
{
	if (call == 'U') {
		request(S_ISDIR(at.mode) ? FUSE_RMDIR : FUSE_UNLINK, at.dir, NONE, text(at.name));
	} else if (call == 'A') {
		uint32_t valid = reader_u8(in) &
				 (FATTR_MODE | FATTR_MTIME | (S_ISREG(at.mode) ? FATTR_SIZE : 0));
		uint32_t mode = reader_u16(in) & 07777;

		request(FUSE_SETATTR, at.node,
			IN(fuse_setattr_in, .valid = valid, .mode = mode, .size = take_offset(in)),
			NONE);
	} else if (call == 'X') {
		/* The struct has grown, but only for a server that asks for that. */
		request(FUSE_SETXATTR, at.node, (struct bytes){ (uint32_t[]){ 1, 0 }, 8 },
			(struct bytes){ "user.a\0b", 8 });
		request(FUSE_GETXATTR, at.node, IN(fuse_getxattr_in, .size = reader_u8(in)),
			text("user.a"));
		request(FUSE_LISTXATTR, at.node, IN(fuse_getxattr_in, .size = reader_u8(in)), NONE);
		request(FUSE_REMOVEXATTR, at.node, NONE, text("user.a"));
		request(FUSE_ACCESS, at.node, IN(fuse_access_in, .mask = reader_u8(in) % 8), NONE);
	} else if (S_ISDIR(at.mode)) {
		list(at.node);
		request(FUSE_FSYNCDIR, at.node, IN(fuse_fsync_in, 0), NONE);
		request(FUSE_STATFS, at.node, NONE, NONE);
	} else if (S_ISLNK(at.mode)) {
		request(FUSE_READLINK, at.node, NONE, NONE);
	} else {
		request(FUSE_GETATTR, at.node, IN(fuse_getattr_in, 0), NONE);
	}
}

/* The user's part. */

static char *host_path(const char *name)
{
	return xasprintf("%s/%s/%s", kernel.root, kernel.dir, name);
}

static void save(const char *path, const char *content)
{
	AUTO_FREE char *draft = xasprintf("%s/draft", kernel.top);
	AUTO_FD int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);

	must(fd_write_all(fd, content, strlen(content)) == 0);
	rename(draft, path);
}

static bool has(const char *dir, const char *name, const char *content)
{
	AUTO_FREE char *path = xasprintf("%s/%s", dir, name);
	AUTO_BUF struct buf now = { 0 };

	return file_read(AT_FDCWD, path, 4096, &now, &(struct err){ 0 }) == 0 &&
	       now.len == strlen(content) && strcmp(buf_text(&now), content) == 0;
}

static void make_files(void)
{
	static const char *const files[][2] = { { "" },
						{ "d" },
						{ ".git" },
						{ ".git/hooks" },
						{ ".git/objects" },
						{ ".git/refs" },
						{ ".git/HEAD", HEAD },
						{ ".git/config", "[core]\n\tbare = false\n" },
						{ ".env", ENV },
						{ "d/.env", ENV },
						{ "plain", "text\n" } };

	snprintf(kernel.dir, sizeof kernel.dir, "%u", kernel.inputs++);
	for (size_t i = 0; i < COUNT(files); i++) {
		AUTO_FREE char *path = host_path(files[i][0]);

		if (files[i][1])
			save(path, files[i][1]);
		else
			must(mkdir(path, 0755) == 0);
	}
}

/* A capital letter is a call on a name, and a small one on a handle. */
static void take_call(struct reader *in, uint64_t own)
{
	static const char calls[] = "OMNSRLUAXGrwtfksch";
	int byte = reader_u8(in),
	    call = byte && strchr(calls, byte) ? byte : calls[(size_t)byte % strlen(calls)];
	bool on_name = call < 'a';
	struct handle *h =
		!on_name || call == 'O' ? &kernel.handles[reader_u8(in) % HANDLES] : NULL;

	if (call == 'c' || call == 'O')
		close_handle(h);
	struct place at = on_name ? take_place(in, own) : (struct place){ 0 };

	if (call == 'h') {
		AUTO_FREE char *path = host_path(".env");

		save(path, ENV "C=3\n");
	} else if (!on_name) {
		if (h->node)
			use_handle(call, h, in);
	} else if (call == 'O' && at.dir) {
		open_place(h, at, reader_u8(in));
	} else if (strchr("MNS", call)) {
		if (at.dir && !at.node)
			make_name(call, at, in);
	} else if (strchr("RL", call) && at.node) {
		struct place to = take_place(in, own);

		use_two_names(call, at, to, reader_u8(in) % 3);
	} else if (at.node) {
		use_name(call, at, in);
	}
}

static void remove_all_but_the_protected(void)
{
	AUTO_STRV struct strv names = { 0 };
	AUTO_FD int root = open(kernel.root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	must(dir_list(root, &names) == 0);
	for (size_t i = 0; i < names.count; i++)
		if (strcmp(names.items[i], "hidden") != 0 && strcmp(names.items[i], "fixed") != 0)
			file_remove_tree(root, names.items[i], &(struct err){ 0 });
}

static void check_files(void)
{
	AUTO_FREE char *git = host_path(".git"), *hook = host_path(".git/hooks/pre-commit");
	AUTO_FREE char *refs = host_path(".git/refs"), *objects = host_path(".git/objects");
	bool is_repository =
		has(git, "HEAD", HEAD) && !access(refs, F_OK) && !access(objects, F_OK);
	struct stat st;

	must(has(kernel.root, "hidden", SECRET) && has(kernel.root, "fixed", "fixed\n"));
	must(!is_repository || lstat(hook, &st) < 0 || !S_ISREG(st.st_mode) || !st.st_size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct reader in = { .at = data, .left = size };

	/* The fuzzer sees what is compared, and so could come to write the secret itself. */
	if (has_piece_of_secret(data, size, PIECE / 2))
		return 0;
	make_files();
	uint64_t own = enter(NODE_ROOT, kernel.dir);

	for (int i = 0; i < CALLS_MAX && in.left && !in.bad; i++)
		take_call(&in, own);
	for (size_t i = 0; i < HANDLES; i++)
		close_handle(&kernel.handles[i]);
	check_files();
	for (size_t at = 0; at < kernel.known.len; at += sizeof own)
		send_request(FUSE_FORGET, *(const uint64_t *)(void *)(kernel.known.data + at),
			     IN(fuse_forget_in, 1), NONE);
	buf_resize(&kernel.known, 0);
	buf_resize(&kernel.last_read, 0);
	remove_all_but_the_protected();
	settle();
	return 0;
}

static void *run_server(UNUSED void *arg)
{
	/* It frees nothing at its end. */
	__lsan_disable();
	server_main(1, (char *[]){ "file server", NULL });
	return NULL;
}

static void remove_top(void)
{
	file_remove_tree(AT_FDCWD, kernel.top, &(struct err){ 0 });
}

static char *put(const char *dir, const char *name, const char *content)
{
	char *path = xasprintf("%s/%s", dir, name);

	if (content)
		save(path, content);
	else
		must(mkdir(path, 0755) == 0);
	return path;
}

static void send_setup(int mounted)
{
	char *trees[] = { kernel.root, NULL }, *hidden[] = { "hidden", NULL },
	     *fixed[] = { "fixed", NULL };
	struct strv tree = { .items = trees, .count = 1 };
	AUTO_FREE char *marks = put(kernel.top, "marks", MARKS_HEADER),
		       *kept = put(kernel.top, "kept", KEPT_HEADER);
	AUTO_FREE char *drafts = put(kernel.top, "drafts", NULL);
	AUTO_SECRET struct secret *key = secret_new(ENV, LOCAL_KEY_HASH_SIZE);
	AUTO_FD int key_pipe = secret_pipe(key, &(struct err){ 0 }),
		    memory = memfd_create("requests", MFD_CLOEXEC);

	free(put(kernel.root, "hidden", SECRET));
	free(put(kernel.root, "fixed", "fixed\n"));
	channel_send(kernel.server, MESSAGE(masks_setup, .config.target = kernel.root,
					    .marks = marks, .kept = kept, .key = { key_pipe }));
	channel_send(kernel.server,
		     MESSAGE(holds_setup, .home = "/nonexistent", .workspace = kernel.root,
			     .beside = "/", .guarded = tree, .writable = tree));
	channel_send(kernel.server,
		     MESSAGE(fileserver_setup,
			     .tree = { kernel.root,
				       kernel.root,
				       true,
				       { .items = hidden, .count = 1 },
				       { .items = fixed, .count = 1 },
				       .overlay = { -1 } },
			     .mounted = { mounted }, .memory = { memory }, .drafts = drafts));
}

/* The fuzzer has opened nothing yet, so the server's channel gets its usual number. */
int LLVMFuzzerInitialize(UNUSED int *argc, UNUSED char ***argv)
{
	static const struct handler handlers[] = { { hold_request_layout, deny },
						   { hold_read_layout, read_nothing },
						   { hold_known_layout, ignore },
						   { hold_refusal_layout, ignore },
						   { masks_report_layout, ignore },
						   { masks_refusal_layout, ignore },
						   { guard_active_layout, ignore },
						   { guard_changed_layout, ignore },
						   { jailed_ready_layout, ignore },
						   { fileserver_waiting_layout, ignore },
						   { 0 } };
	static const struct channel_owner owner = { .handlers = handlers, .closed = give_up };
	int channel[2], device[2], mounted[2];
	pthread_t thread;

	close(JAILED_SOCKET);
	must(socketpair(AF_UNIX, SOCK_STREAM, 0, channel) == 0 && channel[0] == JAILED_SOCKET);
	must(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, device) == 0 &&
	     socketpair(AF_UNIX, SOCK_DGRAM, 0, mounted) == 0);
	must(fd_send(mounted[0], &(struct mount_served){ 0 }, sizeof(struct mount_served),
		     &device[1], 1) > 0);
	must(mkdtemp(kernel.top) && atexit(remove_top) == 0);
	kernel.root = put(kernel.top, "tree", NULL);
	kernel.device = device[0];
	kernel.server = channel_new(channel[1], &owner, NULL);
	send_setup(mounted[1]);
	must(pthread_create(&thread, NULL, run_server, NULL) == 0);
	must(request(FUSE_INIT, 0, IN(fuse_init_in, .major = 7, .minor = 31, .flags = UINT16_MAX),
		     NONE));
	return 0;
}

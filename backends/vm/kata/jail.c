/* The namespaces in which a session's own containerd runs Kata. */
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "backends/linux/enclosure.h"
#include "backends/linux/filter.h"
#include "backends/linux/piece.h"
#include "backends/net/netlink.h"
#include "backends/oci/spec.h"
#include "backends/vm/boot/disk.h"
#include "backends/vm/kata/kata.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"

#define ROOTFS KATA_DIR "/rootfs"
#define NETWORK KATA_DIR "/network"
#define OWN_NETWORK "/proc/self/ns/net"

static int put(const char *path, const char *text, size_t size, mode_t mode, struct err *e)
{
	if (file_replace(AT_FDCWD, path, text, size, false, e) < 0)
		return -1;
	return chmod(path, mode) < 0 ? err_set(e, errno, "write %s", path) : 0;
}

/*
 * For an unprivileged hypervisor Kata runs useradd, and gives that user the group of /dev/kvm. The
 * account goes into a layer over /etc, with an id that nothing else uses, and the node is a copy.
 */
static int make_room_for_user(const struct kata *k, struct err *e)
{
	AUTO_FREE char *ids = xasprintf(
		"UID_MIN %1$u\nUID_MAX %1$u\nGID_MIN %1$u\nGID_MAX %1$u\n"
		"USERGROUPS_ENAB yes\nLASTLOG_UID_MAX 1\nSUB_UID_COUNT 0\nSUB_GID_COUNT 0\n",
		k->who.host.uid);
	struct stat kvm;

	if (mkdir(KATA_DIR "/etc", 0755) < 0 || mkdir(KATA_DIR "/work", 0755) < 0 ||
	    mkdir("/run/user", 0755) < 0 ||
	    mount("overlay", "/etc", "overlay", 0,
		  "lowerdir=/etc,upperdir=" KATA_DIR "/etc,workdir=" KATA_DIR "/work") < 0 ||
	    mount("tmpfs", "/var/log", "tmpfs", 0, "mode=0755") < 0)
		return err_set(e, errno, "put a layer over /etc");
	if (stat("/dev/kvm", &kvm) == 0 &&
	    (mknod(KATA_DIR "/kvm", S_IFCHR, kvm.st_rdev) < 0 || chmod(KATA_DIR "/kvm", 0660) < 0 ||
	     chown(KATA_DIR "/kvm", 0, k->who.host.gid) < 0 ||
	     mount(KATA_DIR "/kvm", "/dev/kvm", NULL, MS_BIND, NULL) < 0))
		return err_set(e, errno, "give the hypervisor /dev/kvm");
	return put("/etc/login.defs", ids, strlen(ids), 0644, e);
}

/* Kata's virtiofsd is root. The filter keeps it from making setuid files and devices for the guest.
 */
static int wrap_virtiofsd(const struct kata *k, struct err *e)
{
	AUTO_BUF struct buf filter = { 0 }, script = { 0 };

	buf_puts(&script, "#!/bin/sh\nexec " ROOTFS SPEC_INIT " filtered " KATA_DIR "/filter ");
	text_quote(&script, k->config.virtiofsd);
	buf_puts(&script, " \"$@\"\n");
	if (filter_confining(FILTER_NESTING, 0, &filter, e) < 0 ||
	    put(KATA_DIR "/filter", filter.data, filter.len, 0644, e) < 0)
		return -1;
	return put(KATA_FILTERED, script.data, script.len, 0755, e);
}

/* Kata moves the addresses of this namespace's interface into its guest. */
static int make_network(const struct launch *plan, struct err *e)
{
	AUTO_FD int gate = open(OWN_NETWORK, O_RDONLY | O_CLOEXEC);

	if (gate < 0 || unshare(CLONE_NEWNET) < 0 || mknod(NETWORK, S_IFREG | 0600, 0) < 0 ||
	    mount(OWN_NETWORK, NETWORK, NULL, MS_BIND, NULL) < 0)
		return err_set(e, errno, "make the guest's network namespace");
	if (plan->network &&
	    (netlink_veth("eth0", "gate", gate, e) < 0 || capture_join("eth0", e) < 0))
		return -1;
	if (setns(gate, CLONE_NEWNET) < 0)
		return err_set(e, errno, "return to the gate's network namespace");
	return plan->network ? capture_face("gate", e) : 0;
}

/* The container starts with the init and nothing else: see kata_show_tree. */
static int write_bundle(const struct kata *k, struct err *e)
{
	const struct launch *plan = k->box->plan;
	AUTO_JSON json_t *spec = spec_new(plan, ROOTFS, "stream");
	json_t *linux_part = json_object_get(spec, "linux");

	if (file_make_dirs(AT_FDCWD, ROOTFS SPEC_PROGRAMS, 0755, e) < 0)
		return -1;
	AUTO_FD int init = disk_copy(AT_FDCWD, k->init, AT_FDCWD, ROOTFS SPEC_INIT, e);

	if (init < 0 || fchmod(init, 0755) < 0)
		return -1;
	spec_add_namespace(spec, "network", NETWORK);
	json_object_set_new(linux_part, "cgroupsPath", json_sprintf("/%s", k->id));
	if (plan->limits.pids)
		json_object_set_new(
			linux_part, "resources",
			json_pack("{s{sI}}", "pids", "limit", (json_int_t)plan->limits.pids));
	return spec_write(spec, KATA_DIR, e);
}

static int write_containerd_config(const struct kata *k, struct err *e)
{
	static const char config[] = "version = 2\nroot = \"" KATA_DIR "/root\"\n"
				     "disabled_plugins = [\"io.containerd.grpc.v1.cri\", "
				     "\"io.containerd.internal.v1.opt\"]\n";

	if (mkdir(KATA_DIR "/bin", 0755) < 0 ||
	    symlink(k->shim, KATA_DIR "/bin/containerd-shim-kata-v2") < 0)
		return err_set(e, errno, "link %s", k->shim);
	return put(KATA_DIR "/containerd.toml", config, sizeof config - 1, 0644, e);
}

int kata_furnish(void *kata, struct err *e)
{
	const struct kata *k = kata;

	umask(022);
	if (mount("tmpfs", "/run", "tmpfs", MS_NOSUID, "mode=0755") < 0 ||
	    mkdir(KATA_DIR, 0755) < 0)
		return err_set(e, errno, "mount a tmpfs on /run");
	if (tree_mount_proc("/proc", e) < 0 || kata_config_write(&k->config, k->box->plan, e) < 0 ||
	    make_room_for_user(k, e) < 0 || wrap_virtiofsd(k, e) < 0 ||
	    make_network(k->box->plan, e) < 0 || write_bundle(k, e) < 0)
		return -1;
	return write_containerd_config(k, e);
}

int kata_confine(UNUSED void *kata, struct err *e)
{
	if (setenv("PATH", KATA_DIR "/bin:/usr/sbin:/usr/bin:/sbin:/bin", 1) < 0 ||
	    setenv("KATA_CONF_FILE", KATA_CONFIG, 1) < 0)
		return err_set(e, errno, "set containerd's environment");
	return 0;
}

/* Kata mounts it under mounts/, from where it propagates to the directory that is served. */
static char *find_served(const struct kata *k)
{
	AUTO_FREE char *table = xasprintf("/proc/%d/mountinfo", k->warden.pid);
	AUTO_FREE char *end = xasprintf("/mounts/%s/rootfs", k->id);
	AUTO_BUF struct buf text = { 0 };
	AUTO_STRV struct strv words = { 0 };
	struct err ignored;

	file_read(AT_FDCWD, table, 16 << 20, &text, &ignored);
	strv_split(&words, buf_text(&text), " \n");
	for (size_t i = 0; i < words.count; i++)
		if (text_starts(words.items[i], "/run/") && text_ends(words.items[i], end))
			return xstrdup(words.items[i]);
	return NULL;
}

/* The guest already holds its root directory, so an image is mounted a name at a time. */
static void add_image(struct tree *tree, const char *image)
{
	static const char *const the_guests[] = { ".", "..", "dev", "proc", "sys" };
	DIR *dir = opendir(image);

	for (struct dirent *entry; dir && (entry = readdir(dir));) {
		AUTO_FREE char *source = xasprintf("%s/%s", image, entry->d_name);
		char text[PATH_MAX] = "";
		bool wanted = true;
		struct stat st;

		for (size_t i = 0; i < COUNT(the_guests); i++)
			wanted &= strcmp(entry->d_name, the_guests[i]) != 0;
		if (wanted && readlink(source, text, sizeof text - 1) > 0)
			tree_add(tree, PIECE_LINK, ROLE_SYSTEM, text, source + strlen(image));
		else if (wanted && lstat(source, &st) == 0)
			tree_add(tree, S_ISDIR(st.st_mode) ? PIECE_LAYER : PIECE_RO, ROLE_SYSTEM,
				 source, source + strlen(image));
	}
	if (dir)
		closedir(dir);
}

static int build_tree(void *arg, struct err *e)
{
	const struct kata *k = arg;
	const struct launch *plan = k->box->plan;
	struct identity root = k->who;
	AUTO_TREE struct tree tree = { .layers = KATA_DIR "/layers" };

	identity_keep_root(&root);
	if (plan->image)
		add_image(&tree, plan->image);
	tree_add_plan(&tree, plan, plan->image ? 1U << ROLE_SYSTEM : 0);
	for (struct piece *p = tree.pieces; !plan->image && p < tree.pieces + tree.count; p++)
		if (p->role == ROLE_SYSTEM && p->kind == PIECE_RO)
			p->kind = PIECE_LAYER;
	tree_prepare(&tree, &root);
	if (tree_open(&tree, e) < 0 || enclosure_join(k->warden.pid, "mnt", e) < 0)
		return -1;
	AUTO_FD int at = open(k->served, O_PATH | O_NOFOLLOW | O_CLOEXEC);

	return at < 0 ? err_set(e, errno, "open %s", k->served) : tree_build(&tree, at, e);
}

/*
 * Kata would bind each mount by itself and leave the guest to stack them, so that its kernel could
 * lift a guard. Stacked here, where virtiofsd looks, they hold whatever the guest does.
 */
int kata_show_tree(struct kata *k, struct err *e)
{
	k->served = find_served(k);
	if (!k->served)
		return err_set(e, 0,
			       "this Kata shares a container's files in a way that bellglass does "
			       "not know; use its Go runtime");
	return enclosure_errand(build_tree, k, e);
}

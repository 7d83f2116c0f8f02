/* The system's directories, and the files under /etc that describe the sandbox, not the host. */
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"
#include "session/supervisor/modules/mounts/mount_plan.h"

enum { FIRST_PERSON_ID = 1000, HOSTS_MAX = 64 << 10 };

static const char *const system_folders[] = {
	"/usr", "/etc",   "/opt",   "/bin",    "/sbin",
	"/lib", "/lib32", "/lib64", "/libx32", "/nix/store",
};

/* What installed packages keep outside /usr. The rest of /var is the machine's own data. */
static const char *const package_folders[] = {
	"/var/lib/dpkg", "/var/lib/apt", "/var/lib/rpm",   "/var/lib/pacman",
	"/var/lib/gems", "/var/lib/ghc", "/var/lib/texmf", "/var/cache/man",
};

/* File modes guard these too, but not from a row that runs as root. */
static const char *const system_secrets[] = {
	"/etc/shadow",
	"/etc/shadow-",
	"/etc/gshadow",
	"/etc/gshadow-",
	"/etc/sudoers",
	"/etc/sudoers.d",
	"/etc/ssl/private",
	"/etc/pki/tls/private",
	"/etc/kubernetes",
	"/etc/rancher",
	"/etc/wireguard",
	"/etc/letsencrypt",
	"/etc/krb5.keytab",
	"/etc/apt/auth.conf",
	"/etc/apt/auth.conf.d",
	"/etc/ssh/ssh_host_rsa_key",
	"/etc/ssh/ssh_host_ecdsa_key",
	"/etc/ssh/ssh_host_ed25519_key",
	"/etc/NetworkManager/system-connections",
};

static void show_folder(struct mount_plan *v, const char *path)
{
	AUTO_FREE char *real = realpath(path, NULL);

	if (!real)
		return;
	if (!mount_plan_shows(v, real))
		launch_mount(v->plan, MOUNT_RO, ROLE_SYSTEM, real, real);
	if (strcmp(real, path) != 0)
		launch_mount(v->plan, MOUNT_LINK, ROLE_SYSTEM, real + (strrchr(path, '/') == path),
			     path);
}

static bool fits_field(const char *text)
{
	return text && *text && !strpbrk(text, ":\n");
}

/* apt would switch to its own account, for which a sandbox may have no id. */
static void add_system_users(struct buf *out, uid_t inside)
{
	FILE *file = fopen("/etc/passwd", "re");

	for (const struct passwd *p; file && (p = fgetpwent(file));)
		if (p->pw_uid && p->pw_uid < FIRST_PERSON_ID && p->pw_uid != inside &&
		    strcmp(p->pw_name, "_apt") != 0)
			buf_printf(out, "%s:x:%u:%u:%s:%s:%s\n", p->pw_name, p->pw_uid, p->pw_gid,
				   p->pw_gecos, p->pw_dir, p->pw_shell);
	if (file)
		fclose(file);
}

static void add_system_groups(struct buf *out, gid_t inside)
{
	FILE *file = fopen("/etc/group", "re");

	for (const struct group *g; file && (g = fgetgrent(file));)
		if (g->gr_gid && g->gr_gid < FIRST_PERSON_ID && g->gr_gid != inside)
			buf_printf(out, "%s:x:%u:\n", g->gr_name, g->gr_gid);
	if (file)
		fclose(file);
}

static const char *field(const char *text, const char *otherwise)
{
	return fits_field(text) ? text : otherwise;
}

/* Programs that look their user up find the private home. Other people's accounts are left out. */
static int write_accounts(struct mount_plan *v, struct err *e)
{
	struct account inside = backend_account(v->session->row);
	const struct passwd *user =
		inside.uid && inside.uid == getuid() ? getpwuid(inside.uid) : NULL;
	const struct group *own = user ? getgrgid(inside.gid) : NULL;
	const char *name = field(user ? user->pw_name : NULL, inside.uid ? "agent" : "root");
	AUTO_BUF struct buf passwd = { 0 }, group = { 0 };

	buf_printf(&passwd,
		   "%s%s:x:%u:%u:%s:%s:%s\nnobody:x:65534:65534::/nonexistent:/bin/false\n",
		   inside.uid ? "root:x:0:0::/root:/bin/sh\n" : "", name, inside.uid, inside.gid,
		   field(user ? user->pw_gecos : NULL, ""), field(v->home, "/"),
		   field(strv_getenv(&v->plan->env, "SHELL"), "/bin/sh"));
	buf_printf(&group, "%s%s:x:%u:\nnogroup:x:65534:\n", inside.gid ? "root:x:0:\n" : "",
		   field(own ? own->gr_name : NULL, name), inside.gid);
	strv_setenv(&v->plan->env, "USER", name);
	strv_setenv(&v->plan->env, "LOGNAME", name);
	if (v->plan->layer && !inside.uid)
		return 0; /* The layer has them, and packages add to them. */
	if (!v->plan->image) {
		add_system_users(&passwd, inside.uid);
		add_system_groups(&group, inside.gid);
	}
	if (mount_plan_write(v, "/etc/passwd", passwd.data, e) < 0)
		return -1;
	return mount_plan_write(v, "/etc/group", group.data, e);
}

/* A file cannot be added to the read-only /etc, and libc's default for a missing one will do. */
static int replace(struct mount_plan *v, const char *target, const char *text, struct err *e)
{
	struct stat st;

	return !v->plan->image && lstat(target, &st) < 0 ? 0 : mount_plan_write(v, target, text, e);
}

/* Whether a setting of the network has this name, and so wants the gate to have it. */
static bool is_for_gate(const struct mount_plan *v, const char *name)
{
	for (const struct setting *it = NULL;
	     (it = settings_next(v->session->settings, NULL, it));) {
		AUTO_STRV struct strv words = { 0 };

		if (text_starts(it->key, "egress."))
			strv_split(&words, it->value, " :/@");
		if (strv_has(&words, name))
			return true;
	}
	return false;
}

/* Names that the user has given to the loopback mean the sandbox's own, as localhost does. */
static void add_loopback_names(const struct mount_plan *v, struct buf *out)
{
	AUTO_BUF struct buf text = { 0 };

	if (file_read(AT_FDCWD, "/etc/hosts", HOSTS_MAX, &text, &(struct err){ 0 }) < 0)
		return;
	for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
		AUTO_STRV struct strv words = { 0 };

		strv_split(&words, strsep(&line, "#"), " \t\r");
		if (!words.count ||
		    (!text_starts(words.items[0], "127.") && strcmp(words.items[0], "::1") != 0))
			continue;
		for (size_t i = words.count; i-- > 1;)
			if (strcmp(words.items[i], "localhost") == 0 ||
			    is_for_gate(v, words.items[i]))
				strv_remove(&words, i);

		AUTO_FREE char *kept = strv_join(&words, " ");

		if (words.count > 1)
			buf_printf(out, "%s\n", kept);
	}
}

/* Every name but these goes to the gate, not to the host's resolver daemons. */
static int write_names(struct mount_plan *v, struct err *e)
{
	struct utsname host = { 0 };
	AUTO_BUF struct buf hosts = { 0 };

	uname(&host);
	buf_puts(&hosts, "127.0.0.1 localhost\n::1 localhost ip6-localhost\n");
	add_loopback_names(v, &hosts);
	buf_printf(&hosts, "127.0.0.1 %s\n", host.nodename);
	if (replace(v, "/etc/hosts", hosts.data, e) < 0 ||
	    replace(v, "/etc/resolv.conf", "nameserver " SANDBOX_GATE4 "\n", e) < 0)
		return -1;
	if (v->plan->layer)
		return 0; /* Packages edit the image's own. */
	return replace(v, "/etc/nsswitch.conf",
		       "passwd: files\ngroup: files\nhosts: files dns\nnetworks: files\n"
		       "protocols: files\nservices: files\n",
		       e);
}

int system_plan(struct mount_plan *v, struct err *e)
{
	struct stat st;

	for (size_t i = 0; i < COUNT(system_folders); i++)
		show_folder(v, system_folders[i]);
	for (size_t i = 0; i < COUNT(package_folders); i++)
		show_folder(v, package_folders[i]);
	for (size_t i = 0; i < COUNT(system_secrets); i++)
		if (lstat(system_secrets[i], &st) == 0 && !S_ISLNK(st.st_mode))
			launch_mount(v->plan, MOUNT_HIDE, ROLE_SYSTEM, NULL, system_secrets[i]);
	launch_mount(v->plan, MOUNT_TMPFS, ROLE_SESSION, NULL, "/tmp");
	launch_mount(v->plan, MOUNT_TMPFS, ROLE_SESSION, NULL, "/var/tmp");
	launch_mount(v->plan, MOUNT_TMPFS, ROLE_SESSION, NULL, "/run");
	launch_mount(v->plan, MOUNT_LINK, ROLE_SYSTEM, "../run", "/var/run");
	launch_mount(v->plan, MOUNT_TMPFS, ROLE_SESSION, NULL, "/run/lock");
	launch_mount(v->plan, MOUNT_LINK, ROLE_SYSTEM, "../run/lock", "/var/lock");
	return write_accounts(v, e) < 0 ? -1 : write_names(v, e);
}

/* Until now the host's directories have said what is no toolchain. An image replaces them. */
void system_yield(struct mount_plan *v)
{
	for (size_t i = v->plan->mount_count; v->plan->image && i-- > 0;)
		if (v->plan->mounts[i].role == ROLE_SYSTEM)
			launch_unmount(v->plan, i);
}

/* The system's directories, and the files under /etc that describe the sandbox, not the host. */
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/mem.h"
#include "session/supervisor/modules/mounts/mount_plan.h"

static const char *const system_folders[] = {
	"/usr", "/etc",   "/opt",   "/bin",    "/sbin",
	"/lib", "/lib32", "/lib64", "/libx32", "/nix/store",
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

static const char *account_name(uid_t inside)
{
	const struct passwd *entry = inside && inside == getuid() ? getpwuid(inside) : NULL;

	if (entry && fits_field(entry->pw_name))
		return entry->pw_name;
	return inside ? "agent" : "root";
}

/* One account, so that programs which look their user up find the private home. */
static int write_accounts(struct mount_plan *v, struct err *e)
{
	struct account inside = backend_account(v->session->row);
	const char *name = account_name(inside.uid), *shell = strv_getenv(&v->plan->env, "SHELL");
	AUTO_FREE char *passwd = xasprintf(
		"%s%s:x:%u:%u::%s:%s\nnobody:x:65534:65534::/nonexistent:/bin/false\n",
		inside.uid ? "root:x:0:0::/root:/bin/sh\n" : "", name, inside.uid, inside.gid,
		fits_field(v->home) ? v->home : "/", fits_field(shell) ? shell : "/bin/sh");
	AUTO_FREE char *group = xasprintf("%s%s:x:%u:\nnogroup:x:65534:\n",
					  inside.gid ? "root:x:0:\n" : "", name, inside.gid);

	strv_setenv(&v->plan->env, "USER", name);
	strv_setenv(&v->plan->env, "LOGNAME", name);
	if (mount_plan_write(v, "/etc/passwd", passwd, e) < 0)
		return -1;
	return mount_plan_write(v, "/etc/group", group, e);
}

/* A file cannot be added to the read-only /etc, and libc's default for a missing one will do. */
static int replace(struct mount_plan *v, const char *target, const char *text, struct err *e)
{
	struct stat st;

	return !v->plan->image && lstat(target, &st) < 0 ? 0 : mount_plan_write(v, target, text, e);
}

/* Every name but these goes to the gate, not to the host's resolver daemons. */
static int write_names(struct mount_plan *v, struct err *e)
{
	struct utsname host = { 0 };

	uname(&host);

	AUTO_FREE char *hosts = xasprintf("127.0.0.1 localhost\n::1 localhost ip6-localhost\n"
					  "127.0.0.1 %s\n",
					  host.nodename);

	if (replace(v, "/etc/hosts", hosts, e) < 0 ||
	    replace(v, "/etc/resolv.conf", "nameserver " SANDBOX_GATE4 "\n", e) < 0)
		return -1;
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
	for (size_t i = 0; i < COUNT(system_secrets); i++)
		if (lstat(system_secrets[i], &st) == 0 && !S_ISLNK(st.st_mode))
			launch_mount(v->plan, MOUNT_HIDE, ROLE_SYSTEM, NULL, system_secrets[i]);
	launch_mount(v->plan, MOUNT_TMPFS, ROLE_SESSION, NULL, "/tmp");
	launch_mount(v->plan, MOUNT_TMPFS, ROLE_SESSION, NULL, "/var/tmp");
	launch_mount(v->plan, MOUNT_TMPFS, ROLE_SESSION, NULL, "/run");
	launch_mount(v->plan, MOUNT_LINK, ROLE_SYSTEM, "../run", "/var/run");
	return write_accounts(v, e) < 0 ? -1 : write_names(v, e);
}

/* Until now the host's directories have said what is no toolchain. An image replaces them. */
void system_yield(struct mount_plan *v)
{
	for (size_t i = v->plan->mount_count; v->plan->image && i-- > 0;)
		if (v->plan->mounts[i].role == ROLE_SYSTEM)
			launch_unmount(v->plan, i);
}

#include "backends/rows/oci/spec.h"

#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#include "backends/linux/machine.h"
#include "base/file.h"
#include "base/mem.h"

#define TMPFS_OPTIONS "nosuid,nodev,mode=1777"

/* What package managers need. None lets a file leave the sandbox with a power of its own. */
#define USUAL "SETUID SETGID CHOWN DAC_OVERRIDE FOWNER KILL NET_BIND_SERVICE"
#define PRIVILEGED                                                                                 \
	USUAL " DAC_READ_SEARCH FSETID SETPCAP NET_ADMIN NET_RAW IPC_LOCK SYS_CHROOT SYS_PTRACE "  \
	      "SYS_ADMIN SYS_NICE MKNOD AUDIT_WRITE SETFCAP"
#define ENGINE "FSETID SETPCAP SYS_CHROOT SYS_ADMIN SYS_RESOURCE MKNOD AUDIT_WRITE"

static json_t *list_of(const char *prefix, const char *text, const char *separators)
{
	AUTO_STRV struct strv words = { 0 };
	json_t *list = json_array();

	strv_split(&words, text, separators);
	for (size_t i = 0; i < words.count; i++)
		json_array_append_new(list, json_sprintf("%s%s", prefix, words.items[i]));
	return list;
}

/* Tasks get their directory and environment from the link, so neither is written here. */
static json_t *process_of(const struct launch *plan, const char *mode)
{
	AUTO_JSON json_t *held =
		list_of("CAP_", plan->weaken & WEAKEN_PRIVILEGED ? PRIVILEGED : USUAL, " ");

	return json_pack("{s{si si} s[ss] s[s] ss s{sO sO sO} s[] sb}", "user", "uid", 0, "gid", 0,
			 "args", SPEC_INIT, mode, "env", "PATH=/", "cwd", "/", "capabilities",
			 "bounding", held, "effective", held, "permitted", held, "rlimits",
			 "noNewPrivileges", 1);
}

static json_t *linux_of(void)
{
	return json_pack("{s[] so so ss}", "namespaces", "maskedPaths",
			 list_of("/proc/", "acpi kcore keys scsi timer_list", " "), "readonlyPaths",
			 list_of("/proc/", "bus fs irq sys sysrq-trigger", " "),
			 "rootfsPropagation", "rslave");
}

static void add_rlimit(json_t *spec, const char *name, int64_t soft, int64_t hard)
{
	json_array_append_new(json_object_get(json_object_get(spec, "process"), "rlimits"),
			      json_pack("{ss sI sI}", "type", name, "soft", (json_int_t)soft,
					"hard", (json_int_t)hard));
}

json_t *spec_new(const struct launch *plan, const char *root, const char *mode)
{
	struct utsname host = { 0 };
	struct rlimit files = { 0 };

	uname(&host);
	getrlimit(RLIMIT_NOFILE, &files);
	json_t *spec = json_pack("{ss so s{so} so s[] so}", "ociVersion", "1.0.2", "process",
				 process_of(plan, mode), "root", "path", js_text(root), "hostname",
				 js_text(host.nodename), "mounts", "linux", linux_of());

	json_object_set_new(json_object_get(spec, "process"), "oomScoreAdj",
			    json_integer(machine_expendable_score()));
	add_rlimit(spec, "RLIMIT_NOFILE", (int64_t)files.rlim_cur, (int64_t)files.rlim_max);
	spec_add_namespace(spec, "mount", NULL);
	spec_add_namespace(spec, "ipc", NULL);
	spec_add_namespace(spec, "uts", NULL);
	if (plan->weaken & WEAKEN_HOST_PID) {
		spec_add_mount(spec, "bind", "/proc", "/proc", "rbind");
	} else {
		spec_add_namespace(spec, "pid", NULL);
		spec_add_mount(spec, "proc", "proc", "/proc", "nosuid,nodev,noexec");
	}
	spec_add_mount(spec, "tmpfs", "tmpfs", "/dev", "nosuid,mode=755");
	spec_add_mount(spec, "devpts", "devpts", "/dev/pts",
		       "nosuid,noexec,newinstance,ptmxmode=0666,mode=0620");
	spec_add_tmpfs(spec, "/dev/shm", plan->defaults.tmpfs);
	return spec;
}

void spec_add_mount(json_t *spec, const char *type, const char *source, const char *target,
		    const char *options)
{
	/* JSON has no way to say other bytes than UTF-8: such a path is null, for spec_write. */
	json_array_append_new(json_object_get(spec, "mounts"),
			      json_pack("{ss so? so? so}", "type", type, "source",
					json_string(source), "destination", json_string(target),
					"options", list_of("", options, ",")));
}

void spec_add_tmpfs(json_t *spec, const char *target, int64_t size)
{
	AUTO_FREE char *sized = xasprintf(TMPFS_OPTIONS ",size=%lld", (long long)size);

	spec_add_mount(spec, "tmpfs", "tmpfs", target, size ? sized : TMPFS_OPTIONS);
}

void spec_add_namespace(json_t *spec, const char *type, const char *path)
{
	json_array_append_new(json_object_get(json_object_get(spec, "linux"), "namespaces"),
			      json_pack("{ss ss*}", "type", type, "path", path));
}

/* The three sets of capabilities are one array, and SETUID is the first of them. */
void spec_limit_processes(json_t *spec, int64_t most)
{
	json_t *sets = json_object_get(json_object_get(spec, "process"), "capabilities");

	json_array_remove(json_object_get(sets, "bounding"), 0);
	add_rlimit(spec, "RLIMIT_NPROC", most, most);
}

/* Root needs SETFCAP to map itself, and a new /proc needs one that nothing is mounted on. */
void spec_allow_nesting(json_t *spec)
{
	json_t *sets = json_object_get(json_object_get(spec, "process"), "capabilities");

	json_array_append_new(json_object_get(sets, "bounding"), json_string("CAP_SETFCAP"));
	json_object_del(json_object_get(spec, "linux"), "maskedPaths");
	json_object_del(json_object_get(spec, "linux"), "readonlyPaths");
}

/* A container's capabilities come from its engine's, and runc wants cgroups to put it in. */
void spec_allow_containers(json_t *spec)
{
	json_t *sets = json_object_get(json_object_get(spec, "process"), "capabilities");
	AUTO_JSON json_t *more = list_of("CAP_", ENGINE, " ");

	json_array_extend(json_object_get(sets, "bounding"), more);
	spec_add_mount(spec, "cgroup", "cgroup", "/sys/fs/cgroup", "nosuid,nodev,noexec");
}

int spec_write(const json_t *spec, const char *bundle, struct err *e)
{
	AUTO_FREE char *path = xasprintf("%s/config.json", bundle);
	AUTO_BUF struct buf text = { 0 };
	json_t *mount;
	size_t i;

	json_array_foreach (json_object_get(spec, "mounts"), i, mount)
		if (!js_str(mount, "source", NULL) || !js_str(mount, "destination", NULL))
			return err_set(e, 0,
				       "the engine cannot mount a path that is not UTF-8; rename "
				       "it, or use --row confined");
	js_line(&text, spec);
	return file_replace(AT_FDCWD, path, text.data, text.len, false, e);
}

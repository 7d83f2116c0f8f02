#include "backends/rows/vm/firecracker.h"
#include "backends/rows/vm/firecracker_api.h"
#include "base/mem.h"

enum { SNAPSHOT_MS = 600000 };

static int put(struct vm *m, const char *path, json_t *body, struct err *e)
{
	return firecracker_api_call(m->control, "PUT", path, body, m->patience_ms, NULL, e);
}

static int add_drive(struct vm *m, const char *id, const char *file, bool read_only, struct err *e)
{
	AUTO_FREE char *path = xasprintf("/drives/%s", id);

	return put(m, path,
		   json_pack("{ss ss sb sb}", "drive_id", id, "path_on_host", file,
			     "is_root_device", false, "is_read_only", read_only),
		   e);
}

static int add_network(struct vm *m, struct err *e)
{
	if (!m->box->plan->network)
		return 0;
	return put(m, "/network-interfaces/net",
		   json_pack("{ss ss ss}", "iface_id", "net", "host_dev_name", FIRECRACKER_TAP,
			     "guest_mac", "06:00:c0:00:00:02"),
		   e);
}

int firecracker_configure(struct vm *m, struct err *e)
{
	AUTO_FREE char *arguments = vm_arguments(m, "reboot=k i8042.noaux i8042.nokbd");

	if (put(m, "/machine-config",
		json_pack("{si sI sb}", "vcpu_count", m->cpus, "mem_size_mib",
			  (json_int_t)m->memory, "track_dirty_pages", true),
		e) < 0 ||
	    put(m, "/boot-source",
		json_pack("{ss ss so}", "kernel_image_path", JAILED_KERNEL, "initrd_path",
			  JAILED_INITRD, "boot_args", js_text(arguments)),
		e) < 0 ||
	    add_drive(m, "root", JAILED_ROOT, true, e) < 0 ||
	    add_drive(m, "disk", JAILED_DIR "/" FILE_DISK, false, e) < 0 || add_network(m, e) < 0 ||
	    put(m, "/vsock",
		json_pack("{si ss}", "guest_cid", 3, "uds_path", JAILED_DIR "/" FIRECRACKER_VSOCK),
		e) < 0)
		return -1;
	return put(m, "/actions", json_pack("{ss}", "action_type", "InstanceStart"), e);
}

int firecracker_pause(struct vm *m, bool paused, struct err *e)
{
	return firecracker_api_call(m->control, "PATCH", "/vm",
				    json_pack("{ss}", "state", paused ? "Paused" : "Resumed"),
				    m->patience_ms, NULL, e);
}

int firecracker_snapshot(struct vm *m, struct err *e)
{
	return firecracker_api_call(m->control, "PUT", "/snapshot/create",
				    json_pack("{ss ss ss}", "snapshot_type", "Diff",
					      "snapshot_path", JAILED_DIR "/" FILE_STATE,
					      "mem_file_path", JAILED_DIR "/" FIRECRACKER_CHANGES),
				    SNAPSHOT_MS, NULL, e);
}

int firecracker_load(struct vm *m, struct err *e)
{
	return put(m, "/snapshot/load",
		   json_pack("{ss s{ss ss} sb}", "snapshot_path", JAILED_DIR "/" FILE_STATE,
			     "mem_backend", "backend_type", "File", "backend_path",
			     JAILED_DIR "/" FILE_MEMORY, "track_dirty_pages", true),
		   e);
}

/* The keys of the rows with a guest kernel. */
#include "base/units.h"
#include "session/config/schema.h"

static int check_disk(const char *value, struct err *e)
{
	int64_t size;

	if (units_size(value, &size, e) < 0)
		return -1;
	return size < 16 << 20 || size > 1LL << 40 ? err_set(e, 0, "give a size from 16M to 1T")
						   : 0;
}

static int check_patience(const char *value, struct err *e)
{
	int64_t ms;

	if (units_time(value, &ms, e) < 0)
		return -1;
	return ms < 1000 || ms > 3600000 ? err_set(e, 0, "give a time from 1s to 1h") : 0;
}

const struct setting_spec vm_keys[] = {
	{ .key = "vm.kernel",
	  .option = "kernel",
	  .value = "FILE",
	  .type = SETTING_PATH,
	  .help = "A guest's kernel, instead of the installed one" },
	{ .key = "vm.kernel-args",
	  .option = "kernel-args",
	  .value = "TEXT",
	  .help = "More for that kernel's command line" },
	{ .key = "vm.accel",
	  .option = "accel",
	  .value = "auto|kvm|tcg",
	  .fallback = "auto",
	  .help = "Run a guest under KVM, or emulate its processor" },
	{ .key = "vm.boot",
	  .option = "boot",
	  .value = "snapshot|cold",
	  .fallback = "snapshot",
	  .help = "Whether a guest with disks starts from a cached snapshot" },
	{ .key = "vm.boot-timeout",
	  .option = "boot-timeout",
	  .value = "TIME",
	  .type = SETTING_TIME,
	  .fallback = "60s",
	  .check = check_patience,
	  .help = "How long a guest may take to boot" },
	{ .key = "vm.disk",
	  .option = "disk",
	  .value = "SIZE",
	  .type = SETTING_SIZE,
	  .fallback = "16G",
	  .check = check_disk,
	  .help = "The size of a guest's writable disk" },
	{ .key = "vm.tool",
	  .option = "tool",
	  .value = "PROGRAM",
	  .many = true,
	  .help = "Add a host program or directory to a guest's disk image" },
	{ .key = "vm.kata-config",
	  .option = "kata-config",
	  .value = "FILE",
	  .type = SETTING_PATH,
	  .help = "Kata's configuration.toml, instead of the installed one" },
	{ 0 },
};

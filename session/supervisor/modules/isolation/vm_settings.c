/* The settings of the rows with a guest kernel. */
#include <string.h>

#include "backends/plan/vm_options.h"
#include "base/mem.h"
#include "base/units.h"
#include "session/supervisor/core/session.h"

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

static const struct setting_spec settings[] = {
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

/* A config file may set a key for other rows, but an option that would do nothing is a mistake. */
static int refuse_idle_options(const struct session *s, struct err *e)
{
	for (const struct setting_spec *spec = settings; spec->key; spec++)
		for (const struct setting *it = NULL;
		     (it = settings_next(s->settings, spec->key, it));)
			if (it->source == FROM_OPTION && !vm_options_heeded(s->row, spec->option))
				return err_set(e, 0, "--%s does nothing on the row %s",
					       spec->option, backend_name(s->row));
	return 0;
}

static void on_progress(void *session, const char *what, int64_t done, int64_t total)
{
	session_progress(session, what, done, total);
}

static int prepare(struct session *s, struct err *e)
{
	const char *accel = settings_text(s->settings, "vm.accel");
	struct vm_options *w = xcalloc(1, sizeof *w);

	*w = (struct vm_options){
		.kernel = settings_text(s->settings, "vm.kernel"),
		.kernel_arguments = settings_text(s->settings, "vm.kernel-args"),
		.processor = strcmp(accel, "kvm") == 0   ? PROCESSOR_KVM
			     : strcmp(accel, "tcg") == 0 ? PROCESSOR_EMULATED
							 : PROCESSOR_ANY,
		.disk = settings_number(s->settings, "vm.disk"),
		.boot_ms = settings_number(s->settings, "vm.boot-timeout"),
		.cold = strcmp(settings_text(s->settings, "vm.boot"), "cold") == 0,
		.kata_config = settings_text(s->settings, "vm.kata-config"),
		.progress = on_progress,
		.arg = s,
	};
	s->plan.machine = w;
	strv_add(&w->tools, s->command.count ? s->command.items[0] : "sh");
	for (const struct setting *it = NULL; (it = settings_next(s->settings, "vm.tool", it));)
		strv_add(&w->tools, it->value);
	return refuse_idle_options(s, e);
}

static void close_module(struct session *s)
{
	AUTO_FREE struct vm_options *w = mem_take(&s->plan.machine);

	if (w)
		strv_free(&w->tools);
}

const struct module machine_module = {
	.name = "machine",
	.settings = settings,
	.prepare = prepare,
	.close = close_module,
};

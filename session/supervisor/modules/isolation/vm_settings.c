/* The settings of the rows with a guest kernel. */
#include <string.h>

#include "backends/plan/vm_options.h"
#include "base/mem.h"
#include "session/supervisor/core/session.h"

/* A config file may set a key for other rows, but an option that would do nothing is a mistake. */
static int refuse_idle_options(const struct session *s, struct err *e)
{
	for (const struct setting_spec *spec = vm_keys; spec->key; spec++)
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
	settings_values(s->settings, "vm.tool", &w->tools);
	return refuse_idle_options(s, e);
}

static void close_module(struct session *s)
{
	AUTO_FREE struct vm_options *w = mem_take(&s->plan.machine);

	if (w)
		strv_free(&w->tools);
}

const struct module vm_module = {
	.prepare = prepare,
	.close = close_module,
};

/* The list of rows. */
#include <string.h>

#include "backends/plan/vm_options.h"
#include "backends/rows/vm/processor.h"
#include "backends/sandbox/backend.h"
#include "base/mem.h"
#include "base/text.h"

static const struct backend_ops *const rows[] = {
	&backend_process,       &backend_confined,    &backend_container, &backend_rootless,
	&backend_gvisor,        &backend_firecracker, &backend_kata,      &backend_qemu_disk,
	&backend_qemu_virtiofs, &backend_kubernetes,
};

const struct backend_ops *backend_at(size_t index)
{
	return index < COUNT(rows) ? rows[index] : NULL;
}

const struct backend_ops *backend_find(const char *name, struct err *e)
{
	struct text_guess guess = { .typed = name };
	AUTO_BUF struct buf names = { 0 };

	if (strcmp(name, backend_test_slow.name) == 0)
		return &backend_test_slow;
	for (size_t i = 0; i < COUNT(rows); i++) {
		if (strcasecmp(rows[i]->name, name) == 0)
			return rows[i];
		text_guess_offer(&guess, rows[i]->name);
		buf_printf(&names, "%s%s", i ? ", " : "", rows[i]->name);
	}
	err_set(e, 0, "unknown row '%.80s'", name);
	if (guess.best)
		err_hint(e, "did you mean '%s'? The rows are %s", guess.best, buf_text(&names));
	else
		err_hint(e, "the rows are %s", buf_text(&names));
	return NULL;
}

int backend_kvm(struct err *e)
{
	return processor_kvm(e);
}

bool vm_options_heeded(const struct backend_ops *row, const char *option)
{
	bool disks = row == &backend_qemu_disk || row == &backend_firecracker;

	if (strcmp(option, "kata-config") == 0)
		return row == &backend_kata;
	if (strcmp(option, "boot-timeout") == 0 && row == &backend_kata)
		return true;
	if (strcmp(option, "boot") == 0 || strcmp(option, "disk") == 0 ||
	    strcmp(option, "tool") == 0)
		return disks;
	return disks || row == &backend_qemu_virtiofs;
}

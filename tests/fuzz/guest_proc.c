/* What is read from /proc, where the agent chooses names. The input is each of the files. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>

#include "backends/linux/process_tree.h"
#include "base/fd.h"
#include "base/fd_path.h"
#include "base/mem.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int input = -1;

static int open_input(UNUSED const char *path, int flags)
{
	return open(fd_path(input).text, flags);
}

static FILE *fopen_input(UNUSED const char *path, const char *mode)
{
	return fopen(fd_path(input).text, mode);
}

static void list_one(struct pids *out)
{
	pids_add(out, 2);
}

#define process_tree_all list_one
#define open(...) open_input(__VA_ARGS__)
#define fopen(...) fopen_input(__VA_ARGS__)
/* NOLINTBEGIN: they are built with those three. */
#include "backends/guest/inspect.c"
#include "backends/guest/processes.c"
#include "backends/linux/program.c"
#include "session/supervisor/modules/guard/mapped.c"
/* NOLINTEND */

int loopback_connect(UNUSED uint16_t port)
{
	return -1;
}

void sandbox_processes(UNUSED const struct sandbox *box, UNUSED struct pids *out)
{
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct init init;
	AUTO_STRV struct strv mapped = { 0 };
	AUTO_BUF struct buf text = { 0 };
	struct sandbox_program program;

	input = memfd_create("proc", MFD_CLOEXEC);
	if (fd_write_all(input, data, size) < 0)
		abort();
	processes_ports_changed(&init);
	program_describe(2, &program);
	if (strchr(program.name, '\n') || strlen(program.command) >= sizeof program.command)
		abort();
	list_mapped(&text);
	buf_resize(&text, 0);
	buf_add(&text, data, size);
	if (strchr(program_status(buf_text(&text), "PPid:").text, '\n'))
		abort();
	mapped_add("/w", 2, size & 1, &mapped);
	fd_drop(&input);
	return 0;
}

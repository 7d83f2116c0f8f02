#include "backends/linux/program.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>

#include "base/fd.h"
#include "base/text.h"

void program_describe(pid_t pid, struct sandbox_program *out)
{
	size_t size = program_read(pid, "cmdline", out->command, sizeof out->command);

	while (size && !out->command[size - 1])
		size--;
	program_read(pid, "comm", out->name, sizeof out->name);
	/* Node names its first thread, and so its process, after the thread's job. */
	if (size && strstr(out->name, "MainThread"))
		text_copy(out->name, sizeof out->name, basename(out->command));
	out->name[strcspn(out->name, "\n")] = '\0';
	for (size_t i = 0; i < size; i++)
		if (!out->command[i])
			out->command[i] = ' ';
}

bool program_peek(pid_t pid, uint64_t address, void *to, size_t size)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): it is never followed in this process. */
	struct iovec ours = { to, size }, theirs = { (void *)(uintptr_t)address, size };

	return process_vm_readv(pid, &ours, 1, &theirs, 1, 0) > 0;
}

struct status_value program_status(const char *status, const char *key)
{
	struct status_value value = { "" };
	const char *line = status;

	while (line && !text_starts(line, key)) {
		line = strchr(line, '\n');
		line = line ? line + 1 : NULL;
	}
	if (line) {
		line += strlen(key);
		text_copy(value.text, sizeof value.text, line + strspn(line, " \t"));
		value.text[strcspn(value.text, "\n")] = '\0';
	}
	return value;
}

size_t program_read(pid_t pid, const char *name, char *text, size_t room)
{
	char path[96];

	snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
	AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t n = fd < 0 ? 0 : read(fd, text, room - 1);
	size_t size = n > 0 ? (size_t)n : 0;

	text[size] = '\0';
	return size;
}

#include "backends/linux/machine.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "backends/linux/program.h"
#include "base/file.h"
#include "base/mem.h"

/* The kernel then counts half of the machine's memory against a process. */
enum { EXPENDABLE = 500 };

static int64_t number_after(const char *text, const char *key)
{
	return strtoll(program_status(text, key).text, NULL, 10);
}

struct machine_memory machine_memory(void)
{
	AUTO_BUF struct buf file = { 0 };

	file_read(AT_FDCWD, "/proc/meminfo", 1 << 16, &file, &(struct err){ 0 });
	const char *text = buf_text(&file);

	return (struct machine_memory){
		number_after(text, "MemTotal:") * 1024,
		(number_after(text, "MemAvailable:") + number_after(text, "SwapFree:")) * 1024,
		(number_after(text, "AnonPages:") + number_after(text, "Shmem:")) * 1024,
	};
}

static int64_t at_most(int64_t amount, const char *path)
{
	AUTO_BUF struct buf text = { 0 };

	if (file_read(AT_FDCWD, path, 64, &text, &(struct err){ 0 }) < 0)
		return amount;
	int64_t most = strtoll(buf_text(&text), NULL, 10);

	return MIN(amount, most);
}

int64_t machine_tasks(void)
{
	struct rlimit own = { RLIM_INFINITY, RLIM_INFINITY };

	getrlimit(RLIMIT_NPROC, &own);
	int64_t most = (int64_t)MIN(own.rlim_cur, (rlim_t)INT32_MAX);

	return at_most(at_most(most, "/proc/sys/kernel/threads-max"), "/proc/sys/kernel/pid_max");
}

bool machine_footprint(pid_t pid, struct footprint *out)
{
	char text[8192];

	if (!program_read(pid, "status", text, sizeof text))
		return false;
	*out = (struct footprint){ .pid = pid,
				   .threads = number_after(text, "Threads:"),
				   .anonymous = number_after(text, "RssAnon:") * 1024,
				   .shared = number_after(text, "RssShmem:") * 1024 };
	out->running = strpbrk(program_status(text, "State:").text, "RD") != NULL;
	if (program_read(pid, "io", text, sizeof text))
		out->written = number_after(text, "write_bytes:");
	return true;
}

void machine_apportion(struct footprint *f)
{
	char text[4096];

	if (!program_read(f->pid, "smaps_rollup", text, sizeof text))
		return;
	f->anonymous = number_after(text, "Pss_Anon:") * 1024;
	f->shared = number_after(text, "Pss_Shmem:") * 1024;
}

int machine_expendable_score(void)
{
	char text[16];
	long own = program_read(getpid(), "oom_score_adj", text, sizeof text)
			   ? strtol(text, NULL, 10)
			   : 0;

	return (int)MAX(own, EXPENDABLE);
}

void machine_expend(pid_t pid)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/oom_score_adj", pid);
	AUTO_FREE char *score = xasprintf("%d", machine_expendable_score());

	file_poke(AT_FDCWD, path, score, &(struct err){ 0 });
}

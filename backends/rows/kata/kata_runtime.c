#include <string.h>

#include "backends/rows/kata/kata.h"
#include "base/child.h"
#include "base/mem.h"
#include "base/text.h"

static void rust_patience(struct buf *config, int seconds)
{
	buf_printf(config,
		   "[agent.kata]\nreconnect_timeout_ms = %d000\ncreate_container_timeout = %d\n",
		   seconds, seconds);
}

static void go_patience(struct buf *config, int seconds)
{
	buf_printf(config, "create_container_timeout = %d\n[agent.kata]\ndial_timeout = %d\n",
		   seconds, seconds);
}

static const struct kata_runtime runtimes[] = {
	{ "Rust", "shim (Rust)", "kata-containers/runtime-rs", "/passthrough", "", rust_patience },
	{ "Go", "shim (Golang)", "kata-containers", "", "kata_", go_patience },
};

const struct kata_runtime *kata_runtime_of(const char *shim, char **version, struct err *e)
{
	static const char label[] = "version: ";
	AUTO_BUF struct buf said = { 0 };
	struct child_job ask = { .argv = (char *[]){ (char *)shim, "--version", NULL },
				 .out = &said,
				 .errors = &said };

	if (child_run(&ask, e) < 0)
		return NULL;
	const char *number = strstr(buf_text(&said), label);

	for (size_t i = 0; number && i < COUNT(runtimes); i++) {
		if (strstr(said.data, runtimes[i].mark)) {
			number += strlen(label);
			*version = xstrndup(number, strcspn(number, ",\n"));
			return &runtimes[i];
		}
	}
	err_set(e, 0, "%s is neither of Kata's runtimes; `--version` says: %.200s", shim,
		said.len ? text_trim(said.data) : "nothing");
	return NULL;
}

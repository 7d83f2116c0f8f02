/* bellglass-supervisor: owns one session. A client starts it, and it outlives that client. */
#include <locale.h>
#include <stdio.h>
#include <unistd.h>

#include "base/ipc/jailed.h"
#include "base/mem.h"
#include "session/records/writable.h"
#include "session/supervisor/supervisor.h"

static void on_start(void *start, struct message *m)
{
	*(struct start **)start = mem_take(&m->body);
}

int main(UNUSED int argc, char *argv[])
{
	static const struct handler handlers[] = { { start_layout, on_start }, { 0 } };
	static const struct channel_owner owner = { .handlers = handlers };
	struct start *start = NULL;
	struct channel *client = jailed_connect(argv, &owner, &start);

	while (!start && channel_pump(client, -1) == 0)
		continue;
	channel_free(client);
	if (!start) {
		fputs("bellglass: the supervisor is of another version; start bellglass again\n",
		      stderr);
		return SESSION_FAILED;
	}
	setlocale(LC_CTYPE, "");
	writable_note(".");
	writable_note(start->workspace);
	/* The client may be waiting for this, so nothing is freed first. */
	_exit(supervisor_run(start));
}

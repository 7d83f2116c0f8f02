/* One run of a host program: the sandbox's words, the user's answer, the runner, the status. */
#include <event2/event.h>
#include <fcntl.h>
#include <signal.h>
#include <sodium.h>
#include <string.h>

#include "base/child.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/timer.h"
#include "session/inside/hostexec/messages.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/core/journal.h"
#include "session/supervisor/modules/approvals/ask.h"
#include "session/supervisor/modules/hostexec/private.h"

enum {
	RUNS_MAX = 32,
	REQUEST_MAX = 6 * HOST_WORDS_SIZE, /* A word takes four more bytes in a message. */
	WORDS_MS = 10000,
	NAMED_MAX = 4,
	REFUSED = 126,
	NOT_FOUND = 127,
	END_MS = 2000
};

struct run {
	LIST_ENTRY(run) link;
	struct session *session;
	int sock;
	struct channel *channel; /* Until the runner takes the socket over. */
	struct event *patience;
	const struct offer *offer;
	char *shown;   /* The flagged files, with their versions, as the request had them. */
	bool checking; /* A call for the changes is out, and owns the run. */
	bool approved;
	struct child_watch *runner;
	pid_t pid;
};

static void run_free(struct run *run)
{
	if (run->patience)
		event_free(mem_take(&run->patience));
	channel_free(mem_take(&run->channel));
	fd_drop(&run->sock);
	if (run->checking)
		return;
	ask_withdraw(run->session, run);
	LIST_REMOVE(run, link);
	run->session->host_commands->run_count--;
	free(run->shown);
	free(run);
}

/* Nothing has been sent yet, so these few bytes fit the socket whether or not the peer reads. */
static void finish(struct run *run, int status, const char *why)
{
	AUTO_FREE char *line = why ? xasprintf("bellglass: %s\n", why) : NULL;

	channel_send(run->channel, MESSAGE(host_refused, status, false, line));
	run_free(run);
}

static void on_ran(void *arg, int status)
{
	struct run *run = arg;

	journal_add(run->session, "host-command",
		    json_pack("{so si}", "command", js_texts(run->offer->argv.items), "status",
			      status));
	run_free(run);
}

static void execute(struct run *run)
{
	struct session *s = run->session;
	AUTO_STRV struct strv writable = { 0 }, argv = { 0 }, env = { 0 };
	const char *name = run->offer->argv.items[0];
	struct err e;

	launch_writable(&s->plan, &writable);
	AUTO_FREE char *program = strchr(name, '/') ? xstrdup(name) : child_find(name, &writable);
	if (!program) {
		finish(run, NOT_FOUND,
		       "the host has no such program, outside what the sandbox can write");
		return;
	}
	AUTO_FREE char *runner = paths_program("bellglass-runner", &e);
	if (!runner) {
		finish(run, REFUSED, e.text);
		return;
	}
	strv_add_all(&argv,
		     (char *[]){ runner, run->offer->ask ? "no-input" : "input", program, NULL });
	strv_add_all(&argv, run->offer->argv.items + 1);
	child_environment(&writable, &env);
	strv_setenv(&env, "PWD", run->offer->dir);
	for (size_t i = 0; i < run->offer->env.count; i++) {
		const char *item = run->offer->env.items[i];
		AUTO_FREE char *variable = xstrndup(item, strcspn(item, "="));

		strv_setenv(&env, variable, NULL);
		strv_add(&env, item);
	}

	struct child_job job = { .argv = argv.items, .env = env.items, .dir = run->offer->dir };
	run->pid = child_fork("bellglass-runner", &run->sock, 1, &e);
	if (run->pid == 0)
		child_become(&job, (int[]){ run->sock, -1, STDERR_FILENO });
	if (run->pid < 0 || !(run->runner = child_watch(s->loop, run->pid, on_ran, run, &e))) {
		child_kill(run->pid);
		finish(run, REFUSED, e.text);
		return;
	}
	channel_free(mem_take(&run->channel));
}

static void check_changes(struct run *run);

static void on_answer(void *arg, const struct ask_answer *answer)
{
	struct run *run = arg;

	run->approved = answer->allowed;
	if (answer->allowed)
		check_changes(run);
	else
		finish(run, REFUSED, answer->why);
}

/* Returns the warning, or NULL. `state` gets what tells one state of those files from another. */
static char *warn_of(const struct run *run, const json_t *changes, struct buf *state)
{
	const json_t *files = json_object_get(changes, "files");
	const char *program = run->offer->argv.items[0];
	AUTO_STRV struct strv names = { 0 };

	if (!files || (int64_t)json_array_size(files) < js_int(changes, "file_count", 0))
		return xstrdup("the agent's changes could not all be checked for files that the "
			       "host executes");
	for (size_t i = 0; i < json_array_size(files); i++) {
		const json_t *file = json_array_get(files, i);
		const char *path = js_str(file, "path", "");

		if (!js_is(file, "flag", "runs on your host") &&
		    strcmp(paths_last(path), paths_last(program)) != 0)
			continue;
		js_line(state, file);
		if (names.count <= NAMED_MAX)
			strv_add(&names, names.count < NAMED_MAX ? path : "and more");
	}
	AUTO_FREE char *joined = strv_join(&names, ", ");
	return names.count > 0
		       ? xasprintf("the agent has changed files that the host executes: %s", joined)
		       : NULL;
}

/* An approval holds only for the files as they were when the user was asked. */
static void on_changes(void *arg, json_t *changes)
{
	struct run *run = arg;
	AUTO_BUF struct buf state = { 0 };
	AUTO_FREE char *warning = warn_of(run, changes, &state);
	AUTO_FREE char *command = host_spell(&run->offer->argv);
	AUTO_FREE char *text = xasprintf("run on your host: %s", command);

	run->checking = false;
	buf_puts(&state, warning ? warning : "");
	if (run->sock < 0) {
		run_free(run);
	} else if (run->approved && strcmp(run->shown, state.data) == 0) {
		execute(run);
	} else {
		free(run->shown);
		run->shown = buf_take(&state);
		ask_user(run->session, &(struct ask){ .kind = "command",
						      .subject = command,
						      .text = text,
						      .warning = warning,
						      .answered = on_answer,
						      .arg = run });
	}
}

static void check_changes(struct run *run)
{
	run->checking = true;
	control_call(run->session, "changes", json_pack("{si}", "from", 0), on_changes, run);
}

static void refuse_unknown(struct run *run)
{
	const struct host_commands *h = run->session->host_commands;
	AUTO_BUF struct buf text = { 0 };

	buf_puts(&text, "bellglass: the host runs only these commands, exactly as they stand:\n");
	for (size_t i = 0; i < h->count; i++)
		if (h->offers[i].ask)
			buf_printf(&text, "  bellglass-host %s\n", h->offers[i].line);
	channel_send(run->channel, MESSAGE(host_refused, NOT_FOUND, true, text.data));
	run_free(run);
}

static void on_request(void *arg, struct message *m)
{
	const struct host_request *request = m->body;
	struct run *run = arg;
	const struct host_commands *h = run->session->host_commands;

	if (run->offer || sodium_memcmp(request->token, h->token, sizeof h->token) != 0) {
		run_free(run);
		return;
	}
	AUTO_FREE char *line = host_spell(&request->words);
	size_t i = 0;

	while (i < h->count && strcmp(h->offers[i].line, line) != 0)
		i++;
	if (i == h->count) {
		refuse_unknown(run);
		return;
	}
	run->offer = &h->offers[i];
	event_del(run->patience);
	if (run->offer->ask)
		check_changes(run);
	else
		execute(run);
}

static void on_closed(void *run, UNUSED const struct err *why)
{
	run_free(run);
}

static void on_silence(UNUSED int fd, UNUSED short what, void *run)
{
	run_free(run);
}

void host_accept(void *session, int sock)
{
	static const struct handler handlers[] = { { host_request_layout, on_request }, { 0 } };
	static const struct channel_owner owner = { .handlers = handlers, .closed = on_closed };
	struct session *s = session;
	struct run *run = xcalloc(1, sizeof *run);

	*run = (struct run){ .session = s, .sock = sock };
	LIST_INSERT_HEAD(&s->host_commands->runs, run, link);
	run->channel = channel_over(fcntl(sock, F_DUPFD_CLOEXEC, 3),
				    fcntl(sock, F_DUPFD_CLOEXEC, 3), &owner, run);
	channel_limit(run->channel, REQUEST_MAX);
	if (++s->host_commands->run_count > RUNS_MAX) {
		finish(run, REFUSED,
		       "too many host commands are running or waiting; try again later");
		return;
	}
	channel_attach(run->channel, s->loop);
	run->patience = evtimer_new(s->loop, on_silence, run);
	timer_start(run->patience, WORDS_MS);
}

void host_end_runs(struct host_commands *h)
{
	for (struct run *run = LIST_FIRST(&h->runs), *next; run; run = next) {
		next = LIST_NEXT(run, link);
		if (run->runner) {
			kill(run->pid, SIGTERM);
			child_watch_finish(run->runner, END_MS);
		}
		control_forget(run->session, run);
		run->checking = false;
		run_free(run);
	}
}

#include "tui/remote/serving.h"

#include <fcntl.h>
#include <string.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "secrets/seal.h"

/* Set once, by main. */
static struct {
	char host[256];
	unsigned short rows, cols;
	bool by_name;
} served;

void serving_begin(void)
{
	char *at = getenv(SERVING_VARIABLE);

	if (!at)
		return;
	served.rows = (unsigned short)strtoul(at, &at, 10);
	served.cols = (unsigned short)strtoul(at, &at, 10);
	served.by_name = strtoul(at, &at, 10) != 0;
	if (fcntl(SERVING_SOCKET, F_SETFD, FD_CLOEXEC) == 0)
		text_copy(served.host, sizeof served.host, at + strspn(at, " "));
	unsetenv(SERVING_VARIABLE);
}

const char *serving_host(void)
{
	return *served.host ? served.host : NULL;
}

bool serving_by_name(void)
{
	return serving_host() && served.by_name;
}

void serving_pane_size(unsigned short *rows, unsigned short *cols)
{
	*rows = served.rows;
	*cols = served.cols;
}

static void on_answer(void *answer, struct jsonl_message *m)
{
	if (answer && !*(json_t **)answer)
		*(json_t **)answer = json_incref(m->body);
}

static void on_closed(UNUSED void *arg)
{
}

/* Takes data. With `answer`, it waits for one. */
static int tell(const char *event, json_t *data, int fd, json_t **answer, struct err *e)
{
	static const struct jsonl_handlers handlers = { on_answer, on_closed, NULL };
	struct jsonl *server =
		jsonl_new(NULL, fcntl(SERVING_SOCKET, F_DUPFD_CLOEXEC, 3), &handlers, answer);

	jsonl_send_fds(server, json_pack("{ss so}", "event", event, "data", data), &fd, fd >= 0);
	int status = jsonl_flush(server, -1);

	while (status == 0 && answer && !*answer)
		status = jsonl_pump(server, -1);
	jsonl_free(server);
	return status < 0 ? err_set(e, 0, "the connection to your machine has ended") : 0;
}

void serving_started(const struct client *c)
{
	if (serving_host())
		tell("started", json_pack("{ss}", "name", client_name(c)), -1, NULL,
		     &(struct err){ 0 });
}

int serving_show(struct client **c, struct err *e)
{
	AUTO_CLIENT struct client *shown = mem_take(c);

	if (!shown)
		return err_set(e, 0, "the board is not served");
	return tell("window", json_pack("{ss}", "name", client_name(shown)), client_socket(shown),
		    NULL, e);
}

int serving_borrow(const struct strv *names, int *key, struct err *e)
{
	AUTO_SECRET struct secret *pair = seal_pair_new();
	AUTO_FREE char *public = seal_public(pair);
	AUTO_JSON json_t *answer = NULL;
	AUTO_BUF struct buf entries = { 0 };

	if (tell("borrow", json_pack("{so ss}", "names", js_texts(names->items), "key", public), -1,
		 &answer, e) < 0)
		return -1;
	if (js_str(answer, "error", NULL))
		return err_set(e, 0, "%s", js_str(answer, "error", ""));
	js_line(&entries, answer);
	AUTO_SECRET struct secret *loan = secret_new(NULL, pair->size + entries.len);

	memcpy(loan->bytes, pair->bytes, pair->size);
	memcpy(loan->bytes + pair->size, entries.data, entries.len);
	*key = secret_pipe(loan, e);
	return *key < 0 ? -1 : 0;
}

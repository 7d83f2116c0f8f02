#include "backends/rows/vm/firecracker_api.h"

#include <http_parser.h>
#include <poll.h>

#include "base/clock.h"
#include "base/coroutine.h"
#include "base/fd.h"

enum { BODY_MAX = 64 << 10 };

struct response {
	struct buf *body;
	bool whole;
};

static int on_body(http_parser *parser, const char *bytes, size_t size)
{
	struct response *r = parser->data;

	buf_add(r->body, bytes, size);
	return r->body->len > BODY_MAX ? -1 : 0;
}

static int on_end(http_parser *parser)
{
	((struct response *)parser->data)->whole = true;
	return 0;
}

/* Returns the status. */
static int receive(int sock, int timeout_ms, struct buf *body, struct err *e)
{
	const http_parser_settings settings = { .on_body = on_body, .on_message_complete = on_end };
	int64_t deadline = clock_ms() + timeout_ms;
	struct response response = { .body = body };
	http_parser parser;
	char bytes[4096];

	http_parser_init(&parser, HTTP_RESPONSE);
	parser.data = &response;
	while (!response.whole) {
		if (!clock_left(deadline) ||
		    coroutine_wait(sock, POLLIN, clock_left(deadline)) <= 0)
			return err_set(e, ETIMEDOUT, "wait for Firecracker");
		ssize_t n = read(sock, bytes, sizeof bytes);

		if (n <= 0)
			return err_set(e, 0, "Firecracker has stopped");
		if (http_parser_execute(&parser, &settings, bytes, (size_t)n) != (size_t)n)
			return err_set(e, 0, "Firecracker sent nonsense");
	}
	return (int)parser.status_code;
}

int firecracker_api_call(int sock, const char *method, const char *path, json_t *body,
			 int timeout_ms, json_t **reply, struct err *e)
{
	AUTO_JSON json_t *taken = body;
	AUTO_BUF struct buf text = { 0 }, request = { 0 }, answer = { 0 };

	if (taken)
		js_line(&text, taken);
	buf_printf(&request, "%s %s HTTP/1.1\r\nContent-Length: %zu\r\n\r\n%s", method, path,
		   text.len, buf_text(&text));
	if (fd_send(sock, request.data, request.len, NULL, 0) != (ssize_t)request.len)
		return err_set(e, 0, "Firecracker has stopped");
	int status = receive(sock, timeout_ms, &answer, e);

	if (status < 0)
		return -1;
	AUTO_JSON json_t *parsed = json_loadb(buf_text(&answer), answer.len, 0, NULL);

	if (status / 100 != 2)
		return err_set(e, 0, "Firecracker refused %s %s: %.400s", method, path,
			       js_str(parsed, "fault_message", "no reason given"));
	if (reply)
		*reply = json_incref(parsed);
	return 0;
}

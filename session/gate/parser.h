/* One HTTP/1 message at a time, read by http-parser and held to one reading. */
#pragma once

#include <event2/buffer.h>
#include <http_parser.h>

#include "session/gate/head.h"

struct parser {
	struct head head, trailers; /* The owner takes these when they are whole. */
	struct evbuffer *body;      /* Without its chunking. The owner drains it. */
	bool begun, has_head, ended;
	bool chunked, sized, keep_alive;
	bool bodiless;     /* The owner sets it for the response to a HEAD. */
	const char *error; /* It sticks. */
	bool too_large;

	http_parser state;
	bool response, in_value;
	bool prepared;   /* What http-parser would wrongly refuse at the start has been seen to. */
	size_t searched; /* For the end of a response's head. */
	char method[24]; /* If it is one that http-parser does not know. */
	struct buf line, name, value;
};

void parser_init(struct parser *p, bool response);
void parser_reset(struct parser *p); /* For the next message. */
void parser_free(struct parser *p);

/* Drains `in` up to the message's end. `eof` says that the peer has finished after those bytes. */
void parser_feed(struct parser *p, struct evbuffer *in, bool eof);

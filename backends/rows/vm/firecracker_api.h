/* Firecracker's API: HTTP with JSON, one request at a time on a connection that stays open. */
#pragma once

#include "base/js.h"

/* Takes body, which may be NULL. Unless reply is NULL, it gets what came back, or NULL. */
int firecracker_api_call(int sock, const char *method, const char *path, json_t *body,
			 int timeout_ms, json_t **reply, struct err *e);

/* Runs the programs that fetch and unpack an image. */
#pragma once

#include "backends/image/image.h"

/* Makes folder/rootfs, and may leave more beside it. Returns {id, env, size}. */
json_t *import_run(const struct image_request *request, const char *folder, struct err *e);

/* Whether it starts with one of skopeo's transports. */
bool import_names_transport(const char *reference);

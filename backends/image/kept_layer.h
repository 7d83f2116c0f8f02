/*
 * The writable layer that a project keeps over an image: layers/PROJECT/NAME in the state folder.
 * One session at a time writes `upper`. All read `lower`, into which `upper` is merged when a
 * session starts alone, so no mounted layer ever changes under a session.
 */
#pragma once

#include "backends/plan/launch.h"

/* Makes and locks it. Leaves out->path NULL where the filesystem cannot hold a layer. */
int kept_layer_open(const char *project, const char *name, struct kept_layer *out, struct err *e);
void kept_layer_close(struct kept_layer *layer); /* Accepts a zeroed one. */

/* Removes all of a project's layers and returns their number. Refuses while one is in use. */
int kept_layer_reset(const char *project, struct err *e);

/*
 * The package registries that the user's own tools are set to use. The tools are asked from "/", so
 * no workspace has a say, and bellglass knows no registry's host by heart.
 */
#pragma once

#include "base/strv.h"

const char *registries_name(size_t index); /* "npm", "pip"... NULL past the end. */

/* Adds a rule for each host that can be learned. False if there is no tool of that name. */
bool registries_learn(const char *name, const struct strv *writable, struct strv *rules);

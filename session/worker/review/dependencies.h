/* What a change to a package manifest adds: for npm, pip, cargo, go, bundler and composer. */
#pragma once

#include "base/js.h"

bool dependencies_is_manifest(const char *path);

/* If path is a lock file, the name of the manifest that it is made from. Otherwise NULL. */
const char *dependencies_manifest_of(const char *path);

/*
 * Adds to `out` each package that is new in a manifest, or comes from a new place, as "NAME" or
 * "NAME (PLACE)". A new version from the same place does not count. False if `after` is no manifest
 * that it can read.
 */
bool dependencies_added(const char *path, const char *before, const char *after, struct strv *out);

/* Whether two versions of a package.json differ in nothing that names a program to run. */
bool dependencies_only(const char *path, const char *before, const char *after);

/*
 * Root filesystems from images, cached in the data folder. A source is an OCI layout or archive, a
 * `docker save` or a tar file of a root (each by absolute path, perhaps with ":TAG"), or else a
 * reference that skopeo can fetch.
 */
#pragma once

#include "backends/image/kept_layer.h"
#include "base/js.h"

struct image {
	char *root;              /* Link-free. Nothing may write there. */
	char *id;                /* Stands for its contents. NULL for a plain directory. */
	struct strv env;         /* The variables that the image sets. */
	int lock;                /* Keeps it from being removed. -1 for a plain directory. */
	struct kept_layer layer; /* Zero, unless the caller opens one. */
};

struct image_request {
	const char *source;
	const char *name;            /* What it is listed as. NULL: its source. */
	const struct strv *writable; /* Where skopeo must not be looked for. May be NULL. */
	/* `total` is 0 while it is unknown. */
	void (*progress)(void *arg, const char *what, int64_t done, int64_t total);
	void *arg;
};

/* Unpacks the source afresh, and returns its record: {name, id, source, size, imported}. */
json_t *image_import(const struct image_request *request, struct err *e);

/* Opens the image that is listed as request->source, importing it if it is missing or outdated. */
int image_open(const struct image_request *request, struct image *out, struct err *e);
void image_close(struct image *image);

/* Whether image_open would have nothing to unpack. */
bool image_ready(const char *source);

/* The length of the part of source that is the path of something, or 0 if none is. */
size_t image_path_length(const char *source);

/* Whether it names neither a file of the host's nor a transport, such as a local engine. */
bool image_is_reference(const char *given);

json_t *image_list(struct err *e);

/* Takes a name or the start of an id. Refuses an image that a session is using. */
int image_remove(const char *name, struct err *e);

/*
 * What `given` means: a path made absolute, or else a name or reference as it is.
 * Relative paths start from `base`. A bare word is a path only if `bare` and no image has that
 * name.
 */
char *image_source(const char *given, const char *base, bool bare);

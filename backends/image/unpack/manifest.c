/*
 * Finds an image's layers in an OCI layout or a `docker save`, and checks each against its digest.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "backends/image/unpack/private.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"

#if defined(__aarch64__)
#define ARCHITECTURE "arm64"
#elif defined(__x86_64__)
#define ARCHITECTURE "amd64"
#elif defined(__riscv)
#define ARCHITECTURE "riscv64"
#else
#define ARCHITECTURE "unknown"
#endif

enum { DOCUMENT_MAX = 4 << 20, LAYERS_MAX = 512, INDEX_DEPTH = 4 };

/* What either format comes down to. */
struct recipe {
	int dir;
	json_t *config;
	struct digest id;
	struct strv files, digests;
	bool decompressed; /* The digests are of the layers after decompression. */
};

bool manifest_present(int dir)
{
	return faccessat(dir, "oci-layout", F_OK, AT_SYMLINK_NOFOLLOW) == 0 ||
	       faccessat(dir, "manifest.json", F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

/* `digest` may be NULL, for the one document that nothing vouches for. */
static int open_checked(int dir, const char *file, const char *digest, bool decompress,
			struct err *e)
{
	AUTO_FD int fd = layer_open_path(dir, file, O_RDONLY | O_NONBLOCK);
	struct digest found;
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return err_set(e, errno, "%.200s", file);
	if (!S_ISREG(st.st_mode))
		return err_set(e, 0, "%.200s is not a file", file);
	if (digest && digest_of(fd, digest, decompress, &found, e) < 0)
		return err_wrap(e, "%.200s", file);
	if (digest && strcmp(found.text, digest) != 0)
		return err_set(e, 0, "%.200s is damaged: its digest is %s, not %.140s", file,
			       found.text, digest);
	return fd_take(&fd);
}

static json_t *read_document(int dir, const char *file, const char *digest, struct digest *id,
			     struct err *e)
{
	AUTO_FD int fd = open_checked(dir, file, digest, false, e);
	AUTO_BUF struct buf text = { 0 };
	json_error_t why;

	if (fd < 0 || file_slurp(fd, file, DOCUMENT_MAX, &text, e) < 0 ||
	    (id && digest_of(fd, "sha256:", false, id, e) < 0))
		return NULL;

	json_t *document = json_loadb(buf_text(&text), text.len, 0, &why);

	if (!document)
		err_set(e, 0, "%.200s:%d: %s", file, why.line, why.text);
	return document;
}

static char *blob_file(const char *digest)
{
	size_t head = strcspn(digest, ":");

	return xasprintf("blobs/%.*s/%s", (int)head, digest,
			 digest + head + (digest[head] ? 1 : 0));
}

static json_t *read_blob(int dir, const json_t *descriptor, struct digest *id, struct err *e)
{
	const char *digest = js_str(descriptor, "digest", "");
	AUTO_FREE char *file = blob_file(digest);

	return read_document(dir, file, digest, id, e);
}

static bool runs_here(const json_t *platform)
{
	return strcmp(js_str(platform, "architecture", ARCHITECTURE), ARCHITECTURE) == 0 &&
	       strcmp(js_str(platform, "os", "linux"), "linux") == 0;
}

/* An OCI descriptor's name, or the first of a `docker save` entry's. */
static const char *tag_of(const json_t *entry)
{
	const char *saved =
		json_string_value(json_array_get(json_object_get(entry, "RepoTags"), 0));

	return js_str(json_object_get(entry, "annotations"), "org.opencontainers.image.ref.name",
		      saved ? saved : "");
}

/* The one entry for this machine that has the tag. */
static json_t *choose(const json_t *entries, const char *tag, struct err *e)
{
	AUTO_STRV struct strv tags = { 0 };
	json_t *entry, *chosen = NULL;
	size_t i;

	json_array_foreach (entries, i, entry) {
		if (i >= LAYERS_MAX || !runs_here(json_object_get(entry, "platform")))
			continue;
		if (!strv_has(&tags, tag_of(entry)))
			strv_add(&tags, tag_of(entry));
		if (!chosen && (!tag || strcmp(tag, tag_of(entry)) == 0))
			chosen = entry;
	}

	AUTO_FREE char *all = strv_join(&tags, ", ");

	if (chosen && (tag || tags.count == 1))
		return chosen;
	if (!tags.count)
		err_set(e, 0, "it has no image for linux/" ARCHITECTURE);
	else
		err_set(e, 0, "choose one of its images by adding :TAG to the path: %.400s", all);
	return NULL;
}

static int read_oci(struct recipe *r, const char *tag, struct err *e)
{
	AUTO_JSON json_t *document = read_document(r->dir, "index.json", NULL, NULL, e);
	json_t *layer;
	size_t i;

	for (int depth = 0; depth < INDEX_DEPTH && json_object_get(document, "manifests");
	     depth++) {
		AUTO_JSON json_t *index = mem_take(&document);
		const json_t *entry =
			choose(json_object_get(index, "manifests"), depth ? NULL : tag, e);

		document = entry ? read_blob(r->dir, entry, NULL, e) : NULL;
	}
	if (!document)
		return -1;
	if (!json_object_get(document, "config"))
		return err_set(e, 0, "its index leads to no image manifest");
	json_array_foreach (json_object_get(document, "layers"), i, layer) {
		AUTO_FREE char *file = blob_file(js_str(layer, "digest", ""));

		strv_add(&r->files, file);
		strv_add(&r->digests, js_str(layer, "digest", ""));
	}
	r->config = read_blob(r->dir, json_object_get(document, "config"), &r->id, e);
	return r->config ? 0 : -1;
}

/* The config's file is named for its digest, and lists the layers' digests. */
static int read_saved(struct recipe *r, const char *tag, struct err *e)
{
	AUTO_JSON json_t *entries = read_document(r->dir, "manifest.json", NULL, NULL, e);
	const json_t *entry = entries ? choose(entries, tag, e) : NULL;

	if (!entry)
		return -1;

	const char *file = js_str(entry, "Config", ""), *name = paths_last(file);
	AUTO_FREE char *digest = xasprintf(
		"sha256:%.64s", name + (text_starts(name, "sha256:") ? strlen("sha256:") : 0));

	r->config = read_document(r->dir, file, digest, &r->id, e);
	if (!r->config)
		return -1;
	r->decompressed = true;
	js_to_strv(json_object_get(entry, "Layers"), &r->files);
	js_to_strv(json_object_get(json_object_get(r->config, "rootfs"), "diff_ids"), &r->digests);
	return 0;
}

static int apply_layers(struct unpack *u, const struct recipe *r, int root, struct err *e)
{
	struct stat st;

	if (!runs_here(r->config))
		return err_set(
			e, 0, "it is for %.20s/%.20s, and this machine is linux/" ARCHITECTURE,
			js_str(r->config, "os", "linux"), js_str(r->config, "architecture", "?"));
	if (!r->files.count || r->files.count != r->digests.count || r->files.count > LAYERS_MAX)
		return err_set(e, 0, "it has %zu layers and %zu digests; both must be from 1 to %d",
			       r->files.count, r->digests.count, LAYERS_MAX);
	u->total = u->done;
	for (size_t i = 0; i < r->files.count; i++)
		if (fstatat(r->dir, r->files.items[i], &st, 0) == 0)
			u->total += st.st_size;
	for (size_t i = 0; i < r->files.count; i++) {
		AUTO_FD int fd = open_checked(r->dir, r->files.items[i], r->digests.items[i],
					      r->decompressed, e);

		if (fd < 0 || layer_apply(u, fd, root, e) < 0)
			return err_wrap(e, "layer %zu", i + 1);
	}
	return 0;
}

/*
 * The config names the image, but nothing ties an OCI config's claims to the layers that were
 * checked. So the id covers both, and no image can take another's place in the cache.
 */
static void describe(const struct recipe *r, struct unpack *u)
{
	AUTO_FREE char *layers = strv_join(&r->digests, " ");

	u->identity = xasprintf("%s %s", r->id.text, layers);
	js_to_strv(json_object_get(json_object_get(r->config, "config"), "Env"), &u->env);
}

int manifest_apply(struct unpack *u, int dir, const char *tag, int root, struct err *e)
{
	struct recipe r = { .dir = dir };
	bool saved = faccessat(dir, "manifest.json", F_OK, AT_SYMLINK_NOFOLLOW) == 0;

	if ((saved ? read_saved(&r, tag, e) : read_oci(&r, tag, e)) == 0 &&
	    apply_layers(u, &r, root, e) == 0)
		describe(&r, u);
	json_decref(r.config);
	strv_free(&r.files);
	strv_free(&r.digests);
	return u->identity ? 0 : -1;
}

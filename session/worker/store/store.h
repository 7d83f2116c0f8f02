/*
 * A workspace's checkpoint store: a bare git repository that all its sessions share. Reading needs
 * no lock. Changes are made between store_begin and store_end, by one process at a time.
 */
#pragma once

#include "base/buf.h"
#include "base/strv.h"
#include "session/worker/store/pack_writer.h"
#include "session/worker/store/tree.h"

#define STORE_SCRATCH "scratch"
#define STORE_STAT_CACHE "stat-cache"

enum { STORE_MARK_SIZE = 16 };

/* What the file that makes a directory a store says. */
struct marker {
	bool has_mark; /* Version 1 has none. */
	uint8_t mark[STORE_MARK_SIZE];
	bool has_plain_secrets; /* It was of version 1, and upgrade_store is still to run. */
};

struct store {
	char *path;
	int dir, pack_dir, scratch;
	struct pack *packs;
	size_t pack_count, pack_room;
	int64_t patience_ms; /* How long the lock is waited for. At first -1, which is for ever. */
	int64_t opened_ms, opened_wall_ms;
	bool locked, alone;
	struct pack_writer *writer; /* Set while locked. */
	struct deflater *deflater;
	struct marker marker;
	struct sealing *sealing; /* From sealing_open on. */
};

/* path must be a directory. It becomes a store if it is not one. */
struct store *store_open(const char *path, struct err *e);
void store_close(struct store *s); /* Accepts NULL. */

/* Waits for the lock and clears up after a crash. Does nothing if it has begun already. */
int store_begin(struct store *s, struct err *e);
/* Makes what was put part of the store. */
int store_commit(struct store *s, bool durable, struct err *e);
/* Drops what was not committed, and the lock. */
void store_end(struct store *s);

/* Whether no other handle has the store open. Needs the lock, and holds until store_end. */
bool store_is_alone(struct store *s);

/* Finds the packs that other processes have added or removed. */
int store_reload(struct store *s, struct err *e);
/* Makes sure that everything committed would outlast a loss of power. */
int store_sync(struct store *s, struct err *e);
void store_remove_pack(const struct store *s, const char *name);
void store_drop_stat_caches(const struct store *s);
uint64_t store_size(const struct store *s);

/* Also knows what was put. May be called from many threads. */
bool store_has(const struct store *s, const git_oid *oid);

/* These name an object, and add it unless it is there. Without a store, they only name it. */
int store_put(struct store *s, git_object_t type, const void *bytes, size_t size, git_oid *oid,
	      struct err *e);
int store_put_tree(struct store *s, struct listing l, git_oid *oid, struct err *e);

/* The pack that has an object, and not as a delta, or NULL. */
const struct pack *store_locate(const struct store *s, const git_oid *oid, struct pack_object *out);
/* As it is stored, or UINT64_MAX if only reading it would tell. */
uint64_t store_object_size(const struct store *s, const git_oid *oid);

/* These give a sealed blob's plain bytes: see sealing.h. */
int store_stream(struct store *s, const git_oid *oid, uint64_t max, object_sink *sink, void *arg,
		 struct err *e);
/* Appends an object to out. EFBIG if it is over max bytes. */
int store_read(struct store *s, const git_oid *oid, uint64_t max, struct buf *out, struct err *e);
int store_read_tree(struct store *s, const git_oid *oid, struct listing *out, struct err *e);

/* Replaces a small file in the store, under the lock. */
int store_write_file(struct store *s, const char *name, const void *bytes, size_t size,
		     bool durable, struct err *e);
/* Adds the names in one of the store's directories. */
int store_list(const struct store *s, const char *dir, struct strv *out, struct err *e);

/* What the files behind masks.h share. */
#pragma once

#include "secrets/local_key.h"
#include "session/guard/masks/mask_marks.h"
#include "session/guard/masks/mask_values.h"
#include "session/guard/masks/masks.h"
#include "session/policy/mask_config.h"

/* A small file that the agent is writing, and that had nothing to do with secrets a write ago. */
struct plain_file {
	ino_t ino;
	off_t size;
	struct timespec changed;
};

struct masks {
	const struct guard_context *context;
	struct mask_config config;
	struct mask_policy policy;
	struct secret *key; /* The project's. */
	struct marks marks;
	struct known_values values;
	bool is_git_dir; /* The root is one. */
	time_t started;

	/* By path in the tree unless said. */
	struct dict links;    /* Of each link with a secret name: its target and formats. */
	struct dict linked;   /* The formats of those targets. */
	struct dict reported; /* A hash of what the supervisor was last told. */
	struct dict revealed; /* By a value's id. */
	struct dict copies; /* By the hash of a file as shown: a new file that has exactly that. */

	size_t guesses;
	struct plain_file plain[16];
	bool changing;    /* A change is being judged. */
	bool stays_plain; /* The verdict on the write in progress. */
};

struct value_state {
	unsigned char digest[LOCAL_KEY_HASH_SIZE];
	bool own;
	bool hidden; /* Neither own nor revealed. */
};

/* Bytes that a file has or is about to have, and what is secret in them. */
struct masked {
	const struct file_ref *file;
	char *bytes; /* Owned unless `borrowed`. */
	size_t size;
	bool borrowed;
	bool cut; /* The file is longer. */

	unsigned formats;
	bool fleeting; /* Masked only for its temporary name, so nothing of it is remembered. */
	struct mask_found found;
	struct value_state *states;
	size_t hidden; /* How many are. With `cut`, the whole file then is. */
};

void masked_free(struct masked *f);
#define AUTO_MASKED __attribute__((cleanup(masked_free)))

/* mask_judge.c: which formats a file has, and which of its values are hidden. */

bool masks_skip(const struct masks *m, const char *path);

/* The formats that a path has whatever is in the file. */
unsigned masks_named(const struct masks *m, const char *path);

/* Those that the file or its path had earlier, and may still have. */
unsigned masks_remembered(const struct masks *m, const struct file_ref *file);

/* How much of the file must be read to judge it. 0 if it is never masked. */
size_t masks_reach(const struct masks *m, const struct file_ref *file);

/* Fills in `f`, which has its file and bytes. masked_scan is told the formats. */
void masked_judge(const struct masks *m, struct masked *f);
void masked_scan(const struct masks *m, struct masked *f, unsigned formats);
int masked_evidence(const struct masked *f); /* The best for a value of the user's, or -1. */

/* Reads the file, if it may be masked, and judges it. Returns 0 or an errno value. */
int masked_load(const struct masks *m, const struct file_ref *file, struct masked *out);
int masked_read(int fd, size_t reach, struct masked *f); /* Only reads. */

/* As context_open. For a change, also a file that its owner may not read. */
int masks_open(const struct masks *m, const struct file_ref *file);

/* Opens file->fd anew, O_RDONLY or O_WRONLY, even if its owner has taken that right away. */
int masks_reopen(const struct file_ref *file, int flags);

void masks_digest(const struct masks *m, const char *bytes, const struct mask_found *found,
		  size_t value, unsigned char out[LOCAL_KEY_HASH_SIZE]);

/* The bits of a MARK_PAIRING, MARK_MOVED or MARK_HOST. With `add`, which may be 0, set first. */
unsigned masks_pairing(struct masks *m, enum mark_kind kind, const struct mask_value *v,
		       const unsigned char *digest, unsigned add);

void masks_mark_identity(struct masks *m, const struct file_ref *file, unsigned bits);

/* mask_show.c: placeholders, and remembering what they stand for. */

/* Writes as many bytes as the span has. */
void masked_placeholder(const struct masked *f, size_t span, char *out);

/* Adds one hidden span to m->values. */
struct known_value *masked_add_span(struct masks *m, const struct masked *f, size_t span);

/* Marks the file and its values, and tells the supervisor. `lasting` is 0 or MARK_LASTING. */
void masked_remember(struct masks *m, const struct masked *f, unsigned lasting);
void masked_mark(struct masks *m, const struct masked *f, unsigned lasting); /* Tells nobody. */

/* Turns the bytes into what the agent sees. */
void masked_hide(struct masked *f);

/* Notes the placeholders of a file that has been hidden, and tells one when it comes back. */
void masked_mark_stand_ins(struct masks *m, const struct masked *f);
bool masked_is_stand_in(const struct masks *m, const struct masked *f, size_t value);

/* mask_commits.c: the verdict on a change that may move a branch. */
int masks_check_ref(struct masks *m, struct file_change *c);

/* mask_links.c */

/* Opens a path for a file_ref, as O_PATH. The caller closes out->fd, which is -1 on failure. */
int masks_find(const struct masks *m, const char *path, struct file_ref *out);

/* Notes where a name now leads, and returns that path, if it is a link that has a secret name. */
char *masks_follow(struct masks *m, const char *path, unsigned formats);

/* mask_rewrite.c: new content for a file. Each verdict is as in context.h. */

/* Tells the supervisor, and returns the verdict. */
int masks_refuse(struct masks *m, const char *path, enum masks_reason why, const char *name);

/* Finds the placeholders in `bytes`, and swaps those that may be. The caller frees *known. */
void masks_merge(struct masks *m, const struct masked *old, struct mask_merge *merge, char *bytes,
		 size_t size, struct mask_known **known);

/* Counts a value against the agent's guesses. False once there have been too many. */
bool masks_may_guess(struct masks *m, const struct masked *f, size_t value);

struct rewrite {
	const struct masked *old;    /* What is at the path now. */
	const struct masked *source; /* What `now` started from, unless the agent wrote it all. */
	struct masked *now;          /* Has its file and bytes. Real values are put into those. */
	unsigned formats;            /* More that `now` has. */
	bool in_place;               /* No placeholder is swapped. */
	bool swapped;                /* The result. */
};
int masks_rewrite(struct masks *m, struct rewrite *r);

/* Keeps the values of `old` that `now`, which may be NULL, lacks. */
int masks_keep(struct masks *m, const struct masked *old, const struct masked *now);

/* mask_moves.c */

/* For what is at `from` to be at `to` as well, or instead. */
int masks_move(struct masks *m, const struct file_ref *from, const struct file_ref *to, bool link);

/* Notes a new file that has what a masked file shows. It gets the real values if that goes. */
void masks_note_copy(struct masks *m, const struct masked *copy);
int masks_remove(struct masks *m, const struct file_ref *file);

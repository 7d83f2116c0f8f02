/*
 * The files that the kernel knows of, and their names. A node holds a descriptor only while its
 * file is open. Its id follows from the file, so a new server gives it the same one.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

enum { NODE_ROOT = 1 };

/* One name of a node, as the kernel was last told. */
struct dentry {
	struct dentry *next;  /* In its bucket. */
	struct dentry *alias; /* The node's next name. */
	struct inode *parent, *node;
	char name[];
};

struct inode {
	struct inode *next; /* In its bucket. */
	uint64_t id;
	uint64_t lookups; /* The kernel's references. */
	uint64_t stamp;   /* Of the state that the kernel may have cached. */
	struct dentry *names;
	struct open_file *open; /* NULL unless it is open: see files.h. */
	uint32_t holds;         /* Ours: names below it, and `open`. */
	uint32_t changed_in;    /* The round of events in which the agent last changed it. */
	int watch;              /* A directory's inotify watch; 0 for none. */
	bool dropped;           /* Since it was last opened, the kernel was told to forget it. */
	bool displaced; /* The host took a name of it, by which the kernel may still come. */
	bool outdated;  /* The kernel's pages must go at the next open. */
};

struct inodes {
	struct inode **by_id;
	struct dentry **by_name;
	size_t buckets, count;
	struct inode *root;
	void (*freeing)(void *arg, struct inode *node);
	void *arg;
};

void inodes_init(struct inodes *all, void (*freeing)(void *arg, struct inode *node), void *arg);
struct inode *inodes_get(const struct inodes *all, uint64_t id);
struct inode *inodes_add(struct inodes *all, uint64_t id); /* Or finds it. */
struct inode *inodes_child(const struct inodes *all, const struct inode *parent, const char *name);

/* Gives a name to a node, or with NULL to none. A node that had the name loses it. */
void inodes_name(struct inodes *all, struct inode *parent, const char *name, struct inode *node);

/* The same for a file that can have no other name. */
void inodes_move(struct inodes *all, struct inode *parent, const char *name, struct inode *node);

/* Frees a node, and then those above it, unless something refers to it. */
void inodes_collect(struct inodes *all, struct inode *node);

/* A node's path below the root, with `name` appended unless it is NULL. NULL if it has none. */
char *inodes_path(const struct inodes *all, const struct inode *node, const char *name);

uint64_t inodes_mix(uint64_t hash, uint64_t word);

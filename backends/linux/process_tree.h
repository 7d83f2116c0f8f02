/* A process's threads and descendants, from /proc. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* Zero is empty. */
struct pids {
	pid_t *items;
	size_t count, room;
};

void pids_add(struct pids *list, pid_t pid);
void pids_read(struct pids *list, const char *path); /* Adds those that a file lists. */
bool pids_has(const struct pids *list, pid_t pid);
void pids_free(struct pids *list);
#define AUTO_PIDS __attribute__((cleanup(pids_free)))

/* Each adds to out. A process that forks or ends meanwhile may be missed. */
void process_tree_all(struct pids *out);
void process_tree_threads(pid_t pid, struct pids *out);
void process_tree_descendants(pid_t pid,
			      struct pids *out); /* Parents come before their children. */

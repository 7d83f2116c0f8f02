/* For the writer's own files. Those that return an int give 0 or an errno value. */
#pragma once

#include "session/guard/record/log_writer.h"

/* Begins a segment, unless there is one and nobody has taken a number since. */
int segment_ensure(struct log_writer *w);
void segment_close(struct log_writer *w);
int segment_append(struct log_writer *w); /* All of w->record, or none. */
void segment_set_after(struct log_writer *w, uint64_t entry, const struct log_after *after);

/* Whether a file is about to lose its name, and then whether its details are only part of them. */
enum file_fate { FILE_STAYS, FILE_LEAVES, FILE_LEAVES_UNTOLD };

/* Saves the file for the entry that is appended next. */
int image_save(struct log_writer *w, const struct file_ref *file, enum file_fate fate,
	       struct log_entry *entry);
void image_drop(struct log_writer *w, uint64_t entry);

/* Before a write to a file with no name: if an image is that very inode, makes it a copy. */
int image_detach(struct log_writer *w, const struct file_ref *file);

/* Notes what a change has put in a small text file. Returns the slot's next `edits`. */
uint64_t image_note_edit(struct log_writer *w, const struct slot *slot,
			 const struct file_change *change, const struct file_ref *now);

void aliases_add(struct log_writer *w, ino_t inode, const char *path);

/* Adds a file's other names to w->aliases. With `search`, looks for those that are not known. */
void aliases_find(struct log_writer *w, const struct file_ref *file, bool search);

struct log_name segment_inode_key(ino_t inode);

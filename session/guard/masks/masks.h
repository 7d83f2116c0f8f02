/* The rule that shows secrets as placeholders, and keeps the real values in the real files. */
#pragma once

#include "session/guard/masks/messages.h"
#include "session/guard/rule/context.h"

/* Borrows setup. */
struct masks *masks_new(const struct guard_context *c, struct masks_setup *setup, struct err *e);

/* These answer a masks_reveal and a filter_question. */
void masks_reveal(struct masks *m, const struct message *call);
void masks_clean(struct masks *m, const struct message *call);

void masks_meet(struct masks *m, const char *path, unsigned char type);

/* Tells it of every regular file that is opened, which may have lost its name by the first read. */
void masks_opening(struct masks *m, const struct file_ref *file);

/* Whether the file has, or is of a kind that has, secrets. It is then only written whole. */
bool masks_cover(struct masks *m, const struct file_ref *file);

/* These are as in guard.h. */
ssize_t masks_read(struct masks *m, const struct file_ref *file, void *bytes, size_t size,
		   off_t offset);
int masks_begin(struct masks *m, struct file_change *change);
void masks_end(struct masks *m, const struct file_change *change, int error);

/* What an apply needs of the user's git settings, which the worker's jail cannot read. */
#pragma once

#include "session/supervisor/modules/checkpoints/operation.h"

/* Fills in the job's git_settings and git_excludes. They stay empty if there is no git. */
void user_git_ask(struct operation *op, operation_step *next);

/* Ends a question that is open, for when the loop has stopped. */
void user_git_finish(struct session *s);

/* The real repository, if it lies outside the workspace. */
void user_git_locate(const struct session *s, struct real_repository *out);
void user_git_forget(struct real_repository *repository);

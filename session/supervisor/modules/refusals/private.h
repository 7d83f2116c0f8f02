/* What the files of the refusals module share. */
#pragma once

#include <sys/queue.h>

#include "session/supervisor/modules/mounts/mount_plan.h"

/* A hidden path that a program has named. */
struct wanted {
	LIST_ENTRY(wanted) link;
	struct session *session;
	char *path;
	struct sandbox_program by;
	bool credentials, asking;
};
LIST_HEAD(wanted_list, wanted);

struct refusals {
	struct event *review;
	struct wanted_list named, reported; /* Not yet judged; and found to be hidden. */
	size_t named_count, reported_count;
	struct strv calls;     /* The system calls that the user has been told of. */
	struct strv read_only; /* And the mounts. */
	struct strv shown;     /* Granted paths that are mounted, or are about to be. */
};

enum path_verdict {
	PATH_UNFIT,       /* It is missing, or is inside already, or can never be shown. */
	PATH_CREDENTIALS, /* Only an option at the start shows it. */
	PATH_REMOTE,      /* It was not looked up: see path_view_avoid_remote. */
	PATH_FIT,
};

/* A plan of the session's to judge paths with. */
void path_view_open(struct session *s, struct mount_plan *v);
void path_view_close(struct mount_plan *v);
#define AUTO_PATH_VIEW __attribute__((cleanup(path_view_close)))

/* For paths that the agent names: a server that does not answer would stall the supervisor. */
void path_view_avoid_remote(struct mount_plan *v);

/* From the plan alone: whether a path lies where the sandbox has files of its own, or none. */
bool path_may_be_hidden(const struct launch *plan, const char *path);

/* For such a path, whether the sandbox has something there. */
bool path_is_inside(const struct session *s, const char *path);

/* If it is fit, *real is the host's file, to be freed. If not, e says why. */
enum path_verdict path_judge(const struct mount_plan *v, const char *path, char **real,
			     struct err *e);

/* What to offer for a fit path: the repository around it, or else itself. To be freed. */
char *path_widen(const struct mount_plan *v, const char *path);

/* What the user should know before showing a fit path, to be freed; or NULL. */
char *path_warning(const struct mount_plan *v, const char *real);

/* "--ro PATH", as a shell would need it. To be freed. */
char *path_flag(const char *path);

/* Mounts whatever the grants allow and is not yet shown. */
void shown_paths_update(struct session *s);
void shown_paths_op(struct session *s, struct call *call, json_t *args);

/* Withdraws the requests that a newly shown path has answered. */
void refusals_settle(struct session *s, const char *shown);

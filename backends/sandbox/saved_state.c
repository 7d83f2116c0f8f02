/* What goes with a saved sandbox's memory: what it depends on, and the host's side of it. */
#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <sys/stat.h>

#include "backends/sandbox/private.h"
#include "backends/sandbox/saved.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"

enum { PROGRAM_MAX = 64 << 20 };

static json_t *digest(const struct buf *bytes)
{
	unsigned char hash[crypto_generichash_BYTES_MIN];
	char hex[2 * sizeof hash + 1];

	crypto_generichash(hash, sizeof hash, (const unsigned char *)buf_text(bytes), bytes->len,
			   NULL, 0);
	return json_string(sodium_bin2hex(hex, sizeof hex, hash, sizeof hash));
}

void saved_depend(json_t *depends, const char *what, const char *path)
{
	struct stat st = { 0 };

	stat(path, &st);
	json_object_set_new_nocheck(depends, what,
				    json_sprintf("%jd %jd.%ld", (intmax_t)st.st_size,
						 (intmax_t)st.st_mtime, st.st_mtim.tv_nsec));
}

/* The project's other sessions write to it, and move files from its upper half to its lower. */
static void depend_in_layer(const struct kept_layer *layer, json_t *depends, const char *path)
{
	AUTO_FREE char *upper = xasprintf("%s/upper%s", layer->path, path);
	AUTO_FREE char *lower = xasprintf("%s/lower%s", layer->path, path);

	saved_depend(depends, path, access(upper, F_OK) == 0 ? upper : lower);
}

int saved_depend_inside(const struct sandbox *box, json_t *depends, const char *path, int64_t since,
			struct err *e)
{
	const struct mount *m = launch_mount_over(box->plan, path);
	AUTO_JSON json_t *name = json_string(path);
	struct stat st;

	if (!name || strstr(path, "/../"))
		return 0;
	bool of_image = box->plan->image && (!m || m->role == ROLE_SYSTEM);

	if (of_image && box->plan->layer)
		depend_in_layer(box->plan->layer, depends, path);
	if (of_image || !m || !launch_is_bind(m) || m->role == ROLE_SESSION)
		return 0;
	AUTO_FREE char *source = xasprintf("%s/%s", m->source, path + strlen(m->target));

	if (strcmp(path, m->target) == 0)
		source[strlen(m->source)] = '\0';
	if (text_ends(path, " (deleted)") ||
	    (m->kind == MOUNT_RO && stat(source, &st) == 0 && st.st_ctime > since))
		return err_set(e, 0, "%.300s has been replaced while a program runs it", path);
	saved_depend(depends, path, source);
	return 0;
}

static json_t *describe_plan(const struct launch *plan)
{
	AUTO_STRV struct strv mounts = { 0 };
	AUTO_BUF struct buf all = { 0 };

	for (const struct mount *m = plan->mounts; m < plan->mounts + plan->mount_count; m++)
		strv_addf(&mounts, "%d %s", m->kind, m->target);
	strv_sort(&mounts);
	for (size_t i = 0; i < mounts.count; i++)
		buf_add(&all, mounts.items[i], strlen(mounts.items[i]) + 1);
	return digest(&all);
}

/* A program chooses its instructions by these when it starts. */
static json_t *describe_processor(void)
{
	AUTO_FD int fd = open("/proc/cpuinfo", O_RDONLY | O_CLOEXEC);
	AUTO_BUF struct buf features = { 0 };
	char text[8192] = "";

	fd_read_full(fd, text, sizeof text - 1);
	const char *line =
		strstr(text, "\nflags") ? strstr(text, "\nflags") : strstr(text, "\nFeatures");

	if (line)
		buf_add(&features, line + 1, strcspn(line + 1, "\n"));
	return digest(&features);
}

/* The guest init is in the saved memory, and speaks only to the build that it came with. */
static json_t *describe_build(void)
{
	struct err ignored;
	AUTO_FREE char *path = paths_program("bellglass-init", &ignored);
	AUTO_BUF struct buf bytes = { 0 };

	buf_puts(&bytes, BELLGLASS_VERSION);
	if (path)
		file_read(AT_FDCWD, path, PROGRAM_MAX, &bytes, &ignored);
	return digest(&bytes);
}

/* Each key is what the user is told has changed. */
static json_t *list_depends(const struct sandbox *box)
{
	const struct launch *plan = box->plan;
	const struct limits *l = &plan->limits;
	const char *image = plan->image_id ? plan->image_id : plan->image;
	json_t *depends = json_pack(
		"{ss so so so so sb si s[III] so}", "the row", box->row->name, "bellglass",
		describe_build(), "the processor", describe_processor(), "the image",
		js_text(image), "the workspace's path", js_text(plan->workspace), "--network",
		plan->network, "--weaken", (int)plan->weaken, "a limit", (json_int_t)l->memory,
		(json_int_t)l->millicores, (json_int_t)l->pids, "the list of paths that it sees",
		describe_plan(plan));

	if (box->row->depends && box->state)
		box->row->depends(box, depends);
	return depends;
}

int saved_check(struct sandbox *box, struct err *e)
{
	struct saved *saved = box->plan->saved;
	AUTO_JSON json_t *now = list_depends(box);
	const char *what;
	json_t *then;

	json_object_foreach (json_object_get(saved->state, "depends"), what, then) {
		if (*what == '/')
			saved_depend_inside(box, now, what, INT64_MAX, e);
		if (!json_equal(then, json_object_get(now, what)))
			return saved_refuse(e, "%.300s has changed since it was saved", what);
	}
	return saved_wait(saved, e);
}

static json_t *describe_cell(const struct measured_cell *cell)
{
	return json_pack("{ss so sb}", "verdict", cell->verdict, "evidence",
			 js_text(cell->evidence), "weak", cell->weak);
}

static struct measured_cell read_cell(const json_t *cell)
{
	return (struct measured_cell){ js_str(cell, "verdict", ""),
				       js_bytes(json_object_get(cell, "evidence")),
				       js_bool(cell, "weak") };
}

static json_t *describe_measurement(const struct measurement *m)
{
	json_t *attempts = json_array();

	for (const struct measured_attempt *a = m->attempts; a < m->attempts + m->attempt_count;
	     a++)
		json_array_append_new(attempts, json_pack("{ss so ss}", "what", a->what, "path",
							  js_text(a->path), "result", a->result));
	return json_pack("{so so so so ss? ss? si so}", "filesystem", describe_cell(&m->filesystem),
			 "network", describe_cell(&m->network), "kernel", describe_cell(&m->kernel),
			 "privilege", describe_cell(&m->privilege), "via", m->via, "transport",
			 m->transport, "uid", m->uid, "attempts", attempts);
}

/* The probe means something only before the agent has run, and the plan is the same as then. */
static void read_measurement(const json_t *from, struct measurement *m)
{
	const json_t *attempts = json_object_get(from, "attempts"), *a;
	size_t i;

	m->filesystem = read_cell(json_object_get(from, "filesystem"));
	m->network = read_cell(json_object_get(from, "network"));
	m->kernel = read_cell(json_object_get(from, "kernel"));
	m->privilege = read_cell(json_object_get(from, "privilege"));
	m->via = js_str(from, "via", NULL);
	m->transport = js_str(from, "transport", NULL);
	m->uid = (int)js_int(from, "uid", 0);
	m->attempt_room = m->attempt_count = json_array_size(attempts);
	m->attempts = xcalloc(m->attempt_count + 1, sizeof *m->attempts);
	json_array_foreach (attempts, i, a)
		m->attempts[i] = (struct measured_attempt){ js_str(a, "what", ""),
							    js_bytes(json_object_get(a, "path")),
							    js_str(a, "result", "") };
}

json_t *sandbox_describe(const struct sandbox *box, const struct task *agent)
{
	return json_pack("{so so so so* sI so}", "depends", list_depends(box), "measured",
			 describe_measurement(&box->measured), "forwards", forwards_describe(box),
			 "agent", task_describe(agent), "last_id", (json_int_t)box->last_id,
			 "bound", box->bound.count ? js_texts(box->bound.items) : json_array());
}

int saved_begin(struct sandbox *box, struct err *e)
{
	const json_t *state = box->plan->saved->state;
	const char *row = js_str(json_object_get(state, "depends"), "the row", "");

	if (strcmp(row, box->row->name) != 0)
		return saved_refuse(e, "it is of the row %s", row);
	box->used = box->frozen = true;
	box->freezes = 1;
	box->last_id = (uint32_t)js_int(state, "last_id", 0);
	js_to_strv(json_object_get(state, "bound"), &box->bound);
	read_measurement(json_object_get(state, "measured"), &box->measured);
	forwards_revive(box, json_object_get(state, "forwards"));
	return guest_channel_expect(box, e);
}

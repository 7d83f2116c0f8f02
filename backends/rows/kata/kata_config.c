/* Kata's configuration.toml, with its drop-in files. */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <string.h>
#include <unistd.h>

#include "backends/plan/vm_options.h"
#include "backends/rows/kata/kata.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "base/toml_text.h"

enum { SIZE_MOST = 1 << 20, MARGIN_SECONDS = 30 };

static char *find(const struct launch *plan, const struct kata_runtime *runtime, struct err *e)
{
	static const char *const usual[] = { "/etc", "/opt/kata/share/defaults",
					     "/usr/share/defaults" };
	const char *named = vm_options_of(plan)->kata_config;

	if (named || (named = getenv("KATA_CONF_FILE")))
		return xstrdup(named);
	for (size_t i = 0; i < COUNT(usual); i++) {
		AUTO_FREE char *path =
			xasprintf("%s/%s/configuration.toml", usual[i], runtime->folder);

		if (access(path, F_OK) == 0)
			return mem_take(&path);
	}
	err_set(e, 0,
		"Kata's %s runtime has no /etc/%s/configuration.toml; name one with --kata-config",
		runtime->name, runtime->folder);
	return NULL;
}

/* Kata looks for the drop-ins beside what a link leads to. */
static void list_files(const char *path, struct strv *out)
{
	AUTO_FREE char *real = realpath(path, NULL);
	AUTO_FREE char *dir = paths_parent(real ? real : path),
		       *pattern = xasprintf("%s/config.d/*", dir);
	glob_t found = { 0 };

	strv_add(out, path);
	glob(pattern, 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++)
		strv_add(out, found.gl_pathv[i]);
	globfree(&found);
}

/* `all` gets each [hypervisor.NAME] table, with its strings. */
static json_t *table_at(json_t *all, const struct strv *path)
{
	if (path->count < 2 || strcmp(path->items[0], "hypervisor") != 0)
		return NULL;
	if (!json_object_get(all, path->items[1]))
		json_object_set_new(all, path->items[1], json_object());
	return json_object_get(all, path->items[1]);
}

static void note_table(void *all, const struct toml_statement *statement)
{
	table_at(all, statement->path);
}

static char *note_string(void *all, const struct strv *path, bool in_array, const char *text)
{
	if (path->count == 3 && !in_array)
		js_set_text(table_at(all, path), path->items[2], text);
	return NULL;
}

/* A later file's keys replace an earlier one's. */
static int merge(json_t *all, const char *path, struct err *e)
{
	AUTO_BUF struct buf text = { 0 };

	if (file_read(AT_FDCWD, path, SIZE_MOST, &text, e) < 0 || text_accept(path, &text, e) < 0)
		return -1;
	if (toml_visit(buf_text(&text), &(struct toml_visitor){ note_string, note_table }, all, e) <
	    0)
		return err_wrap(e, "%s", path);
	return 0;
}

static int take_hypervisor(json_t *tables, struct kata_config *out, struct err *e)
{
	const char *name = json_object_iter_key(json_object_iter(tables));

	if (json_object_size(tables) != 1)
		return err_set(e, 0, "%s must have one [hypervisor.NAME] table", out->path);
	const json_t *table = json_object_get(tables, name);

	out->hypervisor = xstrdup(name);
	out->program = xstrdup(js_str(table, "path", ""));
	out->virtiofsd = xstrdup(js_str(table, "virtio_fs_daemon", ""));
	if (strcmp(name, "dragonball") == 0)
		return err_set(e, 0,
			       "%s chooses Dragonball, which would run as root; use Kata's "
			       "configuration for QEMU or Cloud Hypervisor",
			       out->path);
	if (!*out->virtiofsd)
		return err_set(e, 0,
			       "%s gives %.40s no virtiofsd, which the workspace needs; use Kata's "
			       "configuration for QEMU or Cloud Hypervisor",
			       out->path, name);
	return 0;
}

int kata_config_read(const struct launch *plan, const struct kata_runtime *runtime,
		     struct kata_config *out, struct err *e)
{
	AUTO_STRV struct strv files = { 0 };
	AUTO_JSON json_t *all = json_object();

	*out = (struct kata_config){ .path = find(plan, runtime, e) };
	if (!out->path)
		return -1;
	list_files(out->path, &files);
	for (size_t i = 0; i < files.count; i++) {
		if (vm_options_writable(plan, files.items[i]))
			return err_set(e, 0, "%s lies where an agent can write; move it out",
				       files.items[i]);
		if (merge(all, files.items[i], e) < 0)
			return -1;
	}
	return take_hypervisor(all, out, e);
}

void kata_config_free(struct kata_config *config)
{
	free(config->path);
	free(config->hypervisor);
	free(config->program);
	free(config->virtiofsd);
}

/*
 * The guest caches nothing of the host's files, so that a rollback shows at once. A held write
 * keeps one of virtiofsd's threads until the user answers. For SELinux in the guest, virtiofsd
 * would pass on extended attributes, and so file capabilities.
 */
static void write_ours(const struct kata *k, struct buf *out)
{
	const struct limits *limits = &k->box->plan->limits;

	buf_printf(out,
		   "[hypervisor.%s]\nrootless = true\ndisable_guest_selinux = true\n"
		   "shared_fs = \"virtio-fs\"\nvirtio_fs_cache = \"never\"\n"
		   "virtio_fs_daemon = \"" KATA_FILTERED
		   "\"\nvirtio_fs_extra_args = [\"--allow-mmap\", \"--no-announce-submounts\", "
		   "\"--thread-pool-size=16\"]\n",
		   k->config.hypervisor);
	if (limits->memory)
		buf_printf(out, "default_memory = %lld\n", (long long)(limits->memory >> 20));
	if (limits->millicores)
		buf_printf(out, "default_vcpus = %lld\n", (long long)(limits->millicores / 1000));
	buf_puts(out,
		 "[runtime]\nsandbox_cgroup_only = true\nstatic_sandbox_resource_mgmt = true\n");
	/* By itself Kata may give up sooner than --boot-timeout says. */
	k->runtime->write_patience(out, k->box->boot_ms / 1000 + MARGIN_SECONDS);
}

int kata_config_write(const struct kata *k, struct err *e)
{
	AUTO_STRV struct strv files = { 0 };

	list_files(k->config.path, &files);
	if (file_make_dirs(AT_FDCWD, KATA_DIR "/config.d", 0755, e) < 0)
		return -1;
	for (size_t i = 0; i <= files.count; i++) {
		AUTO_FREE char *copy =
			i ? xasprintf(KATA_DIR "/config.d/%04zu.toml", i) : xstrdup(KATA_CONFIG);
		AUTO_BUF struct buf text = { 0 };

		if (i == files.count)
			write_ours(k, &text);
		else if (file_read(AT_FDCWD, files.items[i], SIZE_MOST, &text, e) < 0)
			return -1;
		text_normalise(&text);
		if (file_replace(AT_FDCWD, copy, buf_text(&text), text.len, false, e) < 0)
			return -1;
	}
	return 0;
}

int kata_config_link(const struct kata_runtime *runtime, const char *etc, struct err *e)
{
	AUTO_FREE char *dir = xasprintf("%s/%s", etc, runtime->folder);
	AUTO_FREE char *path = xasprintf("%s/configuration.toml", dir);

	if (file_make_dirs(AT_FDCWD, dir, 0755, e) < 0)
		return -1;
	return symlink(KATA_CONFIG, path) < 0 ? err_set(e, errno, "link %s", path) : 0;
}

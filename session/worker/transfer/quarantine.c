#include "session/worker/transfer/quarantine.h"

#include <fcntl.h>
#include <git2/sys/mempack.h>
#include <git2/sys/repository.h>
#include <stdio.h>
#include <string.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"
#include "session/worker/store/progress.h"
#include "session/worker/transfer/locked.h"

#define FOLDER "quarantine"
#define HEX "0123456789abcdef"

enum { FIRST = 1000 }; /* The priority of the back end that takes what is written. */

int quarantine_failed(struct err *e, const char *doing)
{
	const git_error *last = git_error_last();

	return err_set(e, 0, "%s: %.300s", doing, last ? last->message : "libgit2 failed");
}

/* The jail would refuse the user's own files, which libgit2 takes for an error. */
static void forget_users_files(void)
{
	for (int level = GIT_CONFIG_LEVEL_PROGRAMDATA; level <= GIT_CONFIG_LEVEL_GLOBAL; level++)
		git_libgit2_opts(GIT_OPT_SET_SEARCH_PATH, level, "");
}

static int open_repository(struct quarantine *in, const char *common)
{
	AUTO_FREE char *users = xasprintf("%s/objects", common);
	AUTO_FREE char *agents = xasprintf("%s/objects", in->folder);
	AUTO_FREE char *work = xasprintf("%s/work", in->folder);
	AUTO_GIT(git_config) *config = NULL;
	AUTO_GIT(git_index) *index = NULL;
	git_odb_backend *memory;
	git_oid blob;

	forget_users_files();
	return git_odb_open(&in->users, users) || git_odb_open(&in->all, users) ||
	       git_odb_add_disk_alternate(in->all, agents) || git_mempack_new(&memory) ||
	       git_odb_add_backend(in->all, memory, FIRST) ||
	       git_repository_wrap_odb(&in->repo, in->all) || git_config_new(&config) ||
	       git_repository_set_config(in->repo, config) || git_index_new(&index) ||
	       git_repository_set_index(in->repo, index) ||
	       git_repository_set_workdir(in->repo, work, false) ||
	       git_odb_write(&blob, in->all, "", 0, GIT_OBJECT_BLOB) ||
	       git_odb_write(&in->empty, in->all, "", 0, GIT_OBJECT_TREE);
}

int quarantine_open(struct quarantine *in, struct store *store, const char *common, struct err *e)
{
	object_need_libgit2();
	in->store = store;
	in->folder = xasprintf("%s/" STORE_SCRATCH "/" FOLDER, store->path);
	if (file_make_dirs(store->scratch, FOLDER "/objects/pack", 0700, e) < 0 ||
	    file_make_dirs(store->scratch, FOLDER "/work", 0700, e) < 0)
		return -1;
	return open_repository(in, common) ? quarantine_failed(e, "read the repository") : 0;
}

void quarantine_forget(struct quarantine *in)
{
	dict_free(&in->seen);
	oidset_free(&in->wanted);
	in->wanted = (struct oidset){ 0 };
}

void quarantine_close(struct quarantine *in)
{
	if (!in->store)
		return;
	quarantine_forget(in);
	git_repository_free(in->repo);
	git_odb_free(in->all);
	git_odb_free(in->users);
	file_remove_tree(in->store->scratch, FOLDER, &(struct err){ 0 });
	free(in->folder);
}

static bool is_object_file(const char *dir, const char *name)
{
	if (strcmp(dir, "pack") == 0)
		return text_ends(name, ".pack") || text_ends(name, ".idx");
	return strlen(dir) == 2 && strspn(dir, HEX) == 2 && !name[strspn(name, HEX)];
}

static int offer_directory(struct quarantine *in, const struct dotgit *agent,
			   const struct dotgit *user, const char *dir, struct err *e)
{
	AUTO_FREE char *from = xasprintf("objects/%s", dir), *to = xasprintf(FOLDER "/%s", from);
	AUTO_STRV struct strv names = { 0 };

	dotgit_list(agent, from, &names);
	for (size_t i = 0; i < names.count; i++) {
		AUTO_FREE char *path = xasprintf("%s/%s", from, names.items[i]);
		AUTO_FREE char *copy = xasprintf(FOLDER "/%s", path);

		progress_note();
		if (!is_object_file(dir, names.items[i]) || dotgit_has(user, "", path))
			continue;
		if (file_make_dirs(in->store->scratch, to, 0700, e) < 0)
			return -1;
		AUTO_FD int fd = file_open_beneath(in->store->scratch, copy,
						   O_WRONLY | O_CREAT | O_EXCL, 0600);

		if (fd < 0)
			return err_set(e, errno, "copy the agent's %s", path);
		if (dotgit_copy(agent, path, fd, e) < 0)
			return -1;
	}
	return 0;
}

int quarantine_offer(struct quarantine *in, const struct dotgit *agent, const struct dotgit *user,
		     struct err *e)
{
	AUTO_STRV struct strv dirs = { 0 };

	dotgit_list(agent, "objects", &dirs);
	for (size_t i = 0; i < dirs.count; i++)
		if (offer_directory(in, agent, user, dirs.items[i], e) < 0)
			return -1;
	return git_odb_refresh(in->all) < 0 ? quarantine_failed(e, "read the agent's objects") : 0;
}

static int write_pack(const struct quarantine *in, int folder, char **name, struct err *e)
{
	struct pack_writer *pack = pack_writer_new(folder, folder);
	int result = 0;

	for (size_t i = 0; result == 0 && i < in->wanted.count; i++) {
		const git_oid *id = &in->wanted.items[i].oid;
		AUTO_GIT(git_odb_object) *object = NULL;

		progress_note();
		result = git_odb_read(&object, in->all, id) < 0
				 ? quarantine_failed(e, "read an object")
				 : pack_writer_add(pack, in->store->deflater,
						   git_odb_object_type(object), id,
						   git_odb_object_data(object),
						   git_odb_object_size(object), e);
	}
	if (result == 0)
		result = pack_writer_finish(pack, true, name, e);
	pack_writer_free(pack);
	return result < 0 && e->code ? err_set(e, e->code, "write to the repository") : result;
}

int quarantine_write(const struct quarantine *in, int git, int folder, struct err *e)
{
	static const char *const endings[] = { "pack", "idx" }; /* The index makes it count. */
	AUTO_FREE char *name = NULL;

	if (!in->wanted.count || write_pack(in, folder, &name, e) < 0)
		return in->wanted.count ? -1 : 0;
	AUTO_FD int packs = dir_open_beneath(git, "objects/pack");

	for (size_t i = 0; i < COUNT(endings); i++) {
		AUTO_FREE char *file = xasprintf("%s.%s", name, endings[i]);

		if (packs < 0 || locked_adopt(folder, file, 07333) < 0 ||
		    renameat(folder, file, packs, file) < 0 || fsync(packs) < 0)
			return err_set(e, errno, "add a pack to the repository");
	}
	return 0;
}

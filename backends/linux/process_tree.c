#include "backends/linux/process_tree.h"

#include <dirent.h>
#include <stdio.h>

#include "base/mem.h"

void pids_add(struct pids *list, pid_t pid)
{
	list->items = xgrow(list->items, &list->room, list->count, sizeof *list->items);
	list->items[list->count++] = pid;
}

bool pids_has(const struct pids *list, pid_t pid)
{
	for (size_t i = 0; i < list->count; i++)
		if (list->items[i] == pid)
			return true;
	return false;
}

void pids_free(struct pids *list)
{
	free(list->items);
	*list = (struct pids){ 0 };
}

static void add_number(struct pids *out, const char *text)
{
	long pid = strtol(text, NULL, 10);

	if (pid > 0)
		pids_add(out, (pid_t)pid);
}

void pids_read(struct pids *list, const char *path)
{
	FILE *file = fopen(path, "re");
	char word[16];

	if (!file)
		return;
	while (fscanf(file, "%15s", word) == 1)
		add_number(list, word);
	fclose(file);
}

static void add_entries(const char *path, struct pids *out)
{
	DIR *dir = opendir(path);

	if (!dir)
		return;
	for (struct dirent *entry; (entry = readdir(dir));)
		add_number(out, entry->d_name);
	closedir(dir);
}

void process_tree_all(struct pids *out)
{
	add_entries("/proc", out);
}

void process_tree_threads(pid_t pid, struct pids *out)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/task", pid);

	add_entries(path, out);
}

static void add_children(pid_t pid, struct pids *out)
{
	AUTO_PIDS struct pids threads = { 0 };

	process_tree_threads(pid, &threads);
	for (size_t i = 0; i < threads.count; i++) {
		AUTO_FREE char *path =
			xasprintf("/proc/%d/task/%d/children", pid, threads.items[i]);

		pids_read(out, path);
	}
}

void process_tree_descendants(pid_t pid, struct pids *out)
{
	size_t next = out->count;

	add_children(pid, out);
	while (next < out->count)
		add_children(out->items[next++], out);
}

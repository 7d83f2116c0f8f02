#include "backends/sandbox/activity_log.h"

#include <seccomp.h>
#include <string.h>

#include "backends/linux/program.h"
#include "base/clock.h"
#include "base/mem.h"

enum { KEPT = 200, WORDS_MAX = 16, WORD_MAX = 120 };
enum { ARGUMENTS_MAX = 64, ARGUMENT_MAX = 4096 };

void activity_log_free(struct activity_log *activity_log)
{
	json_decref(activity_log->commands);
	json_decref(activity_log->blocked);
}

static json_t *latest(const json_t *list)
{
	return json_array_get(list, json_array_size(list) - 1);
}

static json_t *add_entry(json_t **list, const char *command)
{
	if (!*list)
		*list = json_array();
	if (json_array_size(*list) == KEPT)
		json_array_remove(*list, 0);
	json_array_append_new(*list, json_pack("{ss so}", "time", clock_stamp(clock_wall_ms()).text,
					       "command", js_text(command)));
	return latest(*list);
}

static void read_arguments(const struct seccomp_notif *call, struct strv *argv)
{
	uintptr_t words[ARGUMENTS_MAX] = { 0 };

	program_peek((pid_t)call->pid, call->data.args[1], words, sizeof words);
	for (size_t i = 0; i < ARGUMENTS_MAX && words[i]; i++) {
		char word[ARGUMENT_MAX + 1] = "";

		program_peek((pid_t)call->pid, words[i], word, WORD_MAX);
		if (strlen(word) == WORD_MAX)
			program_peek((pid_t)call->pid, words[i], word, ARGUMENT_MAX);
		strv_add(argv, word);
	}
}

bool activity_log_command(struct activity_log *activity_log, const struct seccomp_notif *call,
			  struct strv *argv)
{
	AUTO_BUF struct buf command = { 0 };

	read_arguments(call, argv);
	for (size_t i = 0; i < WORDS_MAX && i < argv->count; i++)
		buf_printf(&command, "%s%.*s", i ? " " : "", WORD_MAX, argv->items[i]);
	/* A search of PATH tries the same words in each directory. */
	if (!command.len || (call->pid == activity_log->last_pid &&
			     js_is(latest(activity_log->commands), "command", command.data)))
		return false;
	activity_log->last_pid = call->pid;
	add_entry(&activity_log->commands, command.data);
	return true;
}

const char *activity_log_blocked(struct activity_log *activity_log,
				 const struct seccomp_notif *call, struct sandbox_program *by)
{
	AUTO_FREE char *known = seccomp_syscall_resolve_num_arch(call->data.arch, call->data.nr);
	const char *name = known ? known : "unknown";
	json_t *entry = latest(activity_log->blocked);

	program_describe((pid_t)call->pid, by);
	if (!js_is(entry, "call", name) || !js_is(entry, "command", by->command)) {
		entry = add_entry(&activity_log->blocked, by->command);
		js_set_text(entry, "call", name);
	}
	js_set_int(entry, "count", js_int(entry, "count", 0) + 1);
	return js_str(entry, "call", "");
}

void activity_log_describe(const struct activity_log *activity_log, bool confined, json_t *out)
{
	json_object_set_new(out, "commands",
			    activity_log->commands ? json_copy(activity_log->commands)
						   : json_array());
	if (confined)
		json_object_set_new(out, "blocked",
				    activity_log->blocked ? json_copy(activity_log->blocked)
							  : json_array());
}

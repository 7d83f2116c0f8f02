#include "session/supervisor/modules/agent/container.h"

#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "session/config/devcontainer.h"
#include "session/records/project.h"

static bool is_passed(const struct session *s, const char *name)
{
	for (const struct setting *it = NULL; (it = settings_next(s->settings, "sandbox.env", it));)
		if (strcspn(it->value, "=") == strlen(name) && text_starts(it->value, name))
			return true;
	return false;
}

void container_environment(struct session *s)
{
	for (const struct setting *it = NULL;
	     (it = settings_next(s->settings, "container.env", it));) {
		AUTO_FREE char *name = xstrndup(it->value, strcspn(it->value, "="));
		AUTO_FREE char *value =
			devcontainer_expand(it->value + strlen(name) + 1, &s->plan.env);

		if (!is_passed(s, name))
			strv_setenv(&s->plan.env, name, value);
	}
}

static void add_steps(const struct session *s, const char *key, struct buf *script)
{
	for (const struct setting *it = NULL; (it = settings_next(s->settings, key, it));) {
		AUTO_FREE char *line = devcontainer_expand(it->value, &s->plan.env);

		buf_puts(script, "step ");
		text_quote(script, line);
		buf_putc(script, '\n');
	}
}

/*
 * The mark that the commands have run lies with what they installed, and so goes when that does.
 * Its name follows from the commands and the workspace, since each worktree needs them once.
 */
static void add_once(const struct session *s, const char *steps, struct buf *script)
{
	AUTO_FREE char *subject = xasprintf("%s\n%s/created", s->workspace, steps);
	AUTO_FREE char *name = project_name_for(subject);

	buf_printf(script, "dir=%s/.bellglass-set-up; mark=$dir/",
		   s->plan.image ? "" : "$HOME/.cache");
	text_quote(script, name);
	buf_printf(script,
		   "\nif ! [ -e \"$mark\" ]; then\n%smkdir -p \"$dir\" && : >\"$mark\"\nfi\n",
		   steps);
}

void container_command(const struct session *s, struct strv *argv)
{
	static const char step[] =
		"step() {\n"
		"printf 'bellglass: setting up: %s\\n' \"$1\" >&2\n"
		"/bin/sh -c \"$1\" </dev/null >&2 && return\n"
		"echo \"bellglass: that failed with status $?. Fix it, or start without it after "
		"\\`bellglass trust --no-devcontainer\\`\" >&2\n"
		"exit 125\n}\n";
	AUTO_BUF struct buf once = { 0 }, steps = { 0 };

	add_steps(s, "container.create", &once);
	if (once.len)
		add_once(s, once.data, &steps);
	add_steps(s, "container.start", &steps);
	if (steps.len && backend_contains(s->row)) {
		strv_add_all(argv, (char *[]){ "/bin/sh", "-c", NULL });
		strv_addf(argv, "%s%sexec \"$@\"", step, steps.data);
		strv_add(argv, "bellglass");
	}
	strv_add_all(argv, s->command.items);
}

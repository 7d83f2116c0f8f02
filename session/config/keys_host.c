/* The key of host commands. */
#include <ctype.h>
#include <string.h>

#include "session/config/schema.h"

/* Quotes and backslashes work as in a shell. Nothing is expanded, so nothing may look like it. */
int host_command_split(const char *line, struct strv *words, struct err *e)
{
	AUTO_BUF struct buf word = { 0 };
	char quote = '\0';

	for (const char *at = line;; at++) {
		if (!*at && quote)
			return err_set(e, 0, "a %c is not closed", quote);
		if (!*at || (!quote && isspace((unsigned char)*at))) {
			if (word.data)
				strv_add(words, word.data);
			buf_free(&word);
			if (!*at)
				break;
		} else if (quote ? *at == quote : *at == '\'' || *at == '"') {
			quote = quote ? '\0' : *at;
			buf_puts(&word, "");
		} else if (!quote && strchr("|&;<>()$`*?", *at)) {
			return err_set(
				e, 0,
				"no shell reads this command, so '%c' would not work; quote it, "
				"or put the command in a script outside the workspace",
				*at);
		} else {
			at += *at == '\\' && quote != '\'' && at[1];
			buf_putc(&word, *at);
		}
	}
	return words->count > 0 ? 0 : err_set(e, 0, "the command is empty");
}

static int check_command(const char *line, struct err *e)
{
	AUTO_STRV struct strv words = { 0 };

	return host_command_split(line, &words, e);
}

const struct setting_spec host_keys[] = {
	{ "host.command", "host-command", "CMD",
	  "Let the agent ask for exactly this command on the host", .many = true,
	  .check = check_command },
	{ 0 },
};

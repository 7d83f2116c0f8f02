/* bellglass: runs a coding agent under glass. Picks the subcommand, and prints its error. */
#include <fcntl.h>
#include <locale.h>
#include <stdio.h>
#include <string.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "session/records/writable.h"
#include "tui/cli/cmd_help.h"
#include "tui/cli/cmd_remote.h"
#include "tui/cli/command.h"
#include "tui/cli/print.h"
#include "tui/remote/serving.h"

/* Otherwise the next file opened would become standard output, and get what is printed. */
static int fill_standard_descriptors(void)
{
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
			return -1;
	return 0;
}

/* `bellglass vault`, with no word after it that makes a subcommand. */
static int run_group(char *const words[], const struct strv *members, struct err *e)
{
	struct text_guess guess = { .typed = words[1] ? words[1] : "" };
	AUTO_FREE char *choices = strv_join(members, ", ");

	if (strcmp(guess.typed, "--help") == 0 || strcmp(guess.typed, "-h") == 0) {
		help_group(words[0]);
		return 0;
	}
	for (size_t i = 0; words[1] && i < members->count; i++)
		text_guess_offer(&guess, members->items[i]);
	if (guess.best)
		err_set(e, 0, "unknown command '%s %s'; did you mean `bellglass %s %s`?", words[0],
			words[1], words[0], guess.best);
	else
		err_set(e, 0, "`bellglass %s` needs one of these after it: %s", words[0], choices);
	return EXIT_USAGE;
}

static int dispatch(char *const words[], struct err *e)
{
	AUTO_STRV struct strv members = { 0 };
	size_t used;
	const struct command *command = command_find(words, &used);

	if (command)
		return command_run(command, words + used, e);
	if (words[0] && strcmp(words[0], "--version") == 0) {
		print_line("bellglass %s", BELLGLASS_VERSION);
		return 0;
	}
	if (words[0])
		command_group(words[0], &members);
	if (members.count > 0)
		return run_group(words, &members, e);
	return command_run(&run_commands[0], words, e);
}

int main(int argc, char *argv[])
{
	struct err e = { 0 };

	if (argc < 1 || fill_standard_descriptors() < 0)
		return EXIT_BELLGLASS;
	serving_begin();
	setlocale(LC_CTYPE, "");
	writable_note(".");

	int status = cmd_remote_dispatch(argv + 1, dispatch, &e);
	if (status != 0 && e.text[0])
		print_notice("%s", e.text);
	if ((fflush(stdout) != 0 || ferror(stdout)) && status == 0) {
		print_notice("write to standard output: %s", strerror(errno));
		status = EXIT_FAILURE;
	}
	return status;
}

/* --help, made from the tables of subcommands and settings. */
#pragma once

#include "session/config/settings.h"
#include "tui/cli/command.h"

/* "bellglass diff [--stat] [S] [N [M]]", to be freed. */
char *help_usage(const struct command *command);

/* "--name VALUE" or "-n VALUE", to be freed. value may be NULL. */
char *help_flag(const char *name, const char *value);

void help_command(const struct command *command);
void help_group(const char *word);

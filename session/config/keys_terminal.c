/* The keys of the sandbox's terminals. */
#include "base/units.h"
#include "session/config/schema.h"

enum { SCROLLBACK_MAX = 1000000 };

static int check_scrollback(const char *value, struct err *e)
{
	int64_t lines;

	return units_number(value, 0, SCROLLBACK_MAX, &lines, e);
}

const struct setting_spec terminal_keys[] = {
	{ .key = "terminal.scrollback",
	  .value = "LINES",
	  .help = "How many lines of the agent's output are kept",
	  .type = SETTING_NUMBER,
	  .fallback = "10000",
	  .check = check_scrollback },
	{ .key = "terminal.clipboard",
	  .help = "Let the agent write to your clipboard; it can never read it",
	  .type = SETTING_BOOL,
	  .fallback = "true" },
	{ .key = "terminal.record",
	  .option = "record",
	  .value = "FILE",
	  .help = "Save the whole screen as asciicast, without the passphrase prompt",
	  .type = SETTING_PATH,
	  .option_only = true },
	{ 0 },
};

/* The keys for trying several sessions, and for telling them apart. */
#include "base/units.h"
#include "session/config/schema.h"

enum { ATTEMPTS_MAX = 100 };

static int check_count(const char *value, struct err *e)
{
	return units_number(value, 1, ATTEMPTS_MAX, &(int64_t){ 0 }, e);
}

static int check_deadline(const char *value, struct err *e)
{
	int64_t ms;

	if (units_time(value, &ms, e) < 0)
		return -1;
	return ms > 0 ? 0 : err_set(e, 0, "a check needs a deadline above 0, such as 10m");
}

const struct setting_spec board_keys[] = {
	{ "session.count", "n", "N",
	  "Start N staged sessions in the background, and print their names", SETTING_NUMBER,
	  .check = check_count, .option_only = true },
	{ "session.task", "task", "TEXT",
	  "What the board calls the task; by default the first prompt", SETTING_TEXT,
	  .option_only = true },
	{ "check.command", "check", "CMD",
	  "Run this inside when the agent rests after changes, or exits", .type = SETTING_TEXT },
	{ "check.timeout", "check-timeout", "TIME", "End a check after this long", SETTING_TIME,
	  .fallback = "10m", .check = check_deadline },
	{ "check.only", "check-only", NULL, "With resume: run the check, and not the command",
	  SETTING_BOOL, .option_only = true },
	{ "conversation.prompt", NULL, "WORDS", "Where a first prompt stands on the command line",
	  .type = SETTING_TEXT },
	{ 0 },
};

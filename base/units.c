#include "base/units.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/mem.h"
#include "base/text.h"

#define LARGEST 0x1p60

struct unit {
	const char *name;
	int64_t worth;
};

#define SIZE_UNITS(letter, shift)                                                                  \
	{ letter, 1LL << (shift) }, { letter "b", 1LL << (shift) },                                \
	{                                                                                          \
		letter "ib", 1LL << (shift)                                                        \
	}

static const struct unit sizes[] = {
	{ "", 1 },           { "b", 1 },          SIZE_UNITS("k", 10), SIZE_UNITS("m", 20),
	SIZE_UNITS("g", 30), SIZE_UNITS("t", 40), { NULL, 0 },
};

static const struct unit times[] = {
	{ "ms", 1 },      { "", 1000 },     { "s", 1000 },     { "sec", 1000 },    { "m", 60000 },
	{ "min", 60000 }, { "h", 3600000 }, { "d", 86400000 }, { "w", 604800000 }, { NULL, 0 },
};

static const char *skip_space(const char *text)
{
	return text + strspn(text, " \t");
}

/* Reads a decimal and its unit. Not strtod, which takes "nan" and hex and follows the locale. */
static bool take_amount(const char **text, const struct unit *units, double *amount)
{
	const char *at = skip_space(*text);
	double number = 0, scale = 1;
	size_t len = 0;

	if (!isdigit((unsigned char)*at))
		return false;
	while (isdigit((unsigned char)*at))
		number = number * 10 + (*at++ - '0');
	if (*at == '.')
		for (at++; isdigit((unsigned char)*at); at++)
			number += (*at - '0') * (scale /= 10);
	at = skip_space(at);
	while (isalpha((unsigned char)at[len]))
		len++;
	for (; units->name; units++) {
		if (strlen(units->name) == len && strncasecmp(at, units->name, len) == 0) {
			*amount += number * (double)units->worth;
			*text = skip_space(at + len);
			return *amount < LARGEST;
		}
	}
	return false;
}

int units_number(const char *text, int64_t least, int64_t most, int64_t *out, struct err *e)
{
	char *end;

	errno = 0;
	long long number = strtoll(text, &end, 10);
	if (end == text || *skip_space(end))
		return err_set(e, 0, "'%.60s' is not a whole number", text);
	if (errno != 0 || number < least || number > most)
		return err_set(e, 0, "%.60s is not between %" PRId64 " and %" PRId64, text, least,
			       most);
	*out = number;
	return 0;
}

int units_size(const char *text, int64_t *bytes, struct err *e)
{
	const char *at = text;
	double amount = 0;

	if (!take_amount(&at, sizes, &amount) || *at)
		return err_set(e, 0, "'%.60s' is not a size; write one like 512k, 100M or 2G",
			       text);
	*bytes = (int64_t)(amount + 0.5);
	return 0;
}

int units_time(const char *text, int64_t *ms, struct err *e)
{
	const char *at = text;
	double amount = 0;

	do {
		if (!take_amount(&at, times, &amount))
			return err_set(e, 0,
				       "'%.60s' is not a time; write one like 30s, 5m or 1h30m",
				       text);
	} while (*at);
	*ms = (int64_t)(amount + 0.5);
	return 0;
}

int units_bool(const char *text, bool *out, struct err *e)
{
	static const char *const words[] = { "false", "true", "no", "yes", "off", "on", "0", "1" };
	AUTO_FREE char *copy = xstrdup(text);
	const char *word = text_trim(copy);

	for (size_t i = 0; i < COUNT(words); i++) {
		if (strcasecmp(word, words[i]) == 0) {
			*out = i % 2 == 1;
			return 0;
		}
	}
	return err_set(e, 0, "'%.60s' is neither true nor false", text);
}

struct units_text units_show_size(int64_t bytes)
{
	static const char *const names[] = { "B", "KB", "MB", "GB", "TB" };
	struct units_text shown;
	double amount = (double)bytes;
	size_t unit = 0;

	for (; amount >= 1000 && unit + 1 < COUNT(names); unit++)
		amount /= 1024;
	snprintf(shown.text, sizeof shown.text, "%.*f %s", unit > 0 && amount < 10, amount,
		 names[unit]);
	return shown;
}

struct units_text units_show_time(int64_t ms)
{
	static const struct unit steps[] = {
		{ "d", 86400000 },
		{ "h", 3600000 },
		{ "m", 60000 },
		{ "s", 1000 },
	};
	struct units_text shown;
	size_t i = 0;

	while (i + 1 < COUNT(steps) && ms < steps[i].worth)
		i++;
	snprintf(shown.text, sizeof shown.text, "%" PRId64 "%s", ms < 0 ? 0 : ms / steps[i].worth,
		 steps[i].name);
	return shown;
}

const char *units_plural(int64_t count)
{
	return count == 1 ? "" : "s";
}

#include "base/clock.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static int64_t read_ms(clockid_t which)
{
	struct timespec now = { 0 };

	clock_gettime(which, &now);
	return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int64_t clock_ms(void)
{
	return read_ms(CLOCK_MONOTONIC);
}

int64_t clock_wall_ms(void)
{
	return read_ms(CLOCK_REALTIME);
}

int clock_left(int64_t deadline)
{
	int64_t left = deadline - clock_ms();

	return left < 0 ? 0 : left > INT_MAX ? INT_MAX : (int)left;
}

struct timeval clock_timeval(int64_t ms)
{
	return (struct timeval){ .tv_sec = ms / 1000, .tv_usec = ms % 1000 * 1000 };
}

struct clock_stamp clock_stamp(int64_t wall_ms)
{
	struct clock_stamp stamp;
	time_t seconds = wall_ms / 1000;
	struct tm utc = { 0 };

	gmtime_r(&seconds, &utc);
	size_t len = strftime(stamp.text, sizeof stamp.text, "%Y-%m-%dT%H:%M:%S", &utc);
	snprintf(stamp.text + len, sizeof stamp.text - len, ".%03dZ", (int)(wall_ms % 1000));
	return stamp;
}

int64_t clock_parse(const char *stamp)
{
	struct tm utc = { 0 };
	const char *rest = stamp ? strptime(stamp, "%Y-%m-%dT%H:%M:%S", &utc) : NULL;

	if (!rest)
		return -1;
	long ms = *rest == '.' ? strtol(rest + 1, NULL, 10) : 0;
	return ms < 0 || ms > 999 ? -1 : (int64_t)timegm(&utc) * 1000 + ms;
}

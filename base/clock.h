/* Time. Stored and reported times are RFC 3339 stamps in UTC, with milliseconds. */
#pragma once

#include <stdint.h>
#include <sys/time.h>

int64_t clock_ms(void);      /* Monotonic, for deadlines. */
int64_t clock_wall_ms(void); /* Since the epoch. */

/* What is left until a clock_ms deadline, for poll: never negative. */
int clock_left(int64_t deadline);
struct timeval clock_timeval(int64_t ms);

struct clock_stamp {
	char text[32];
};
struct clock_stamp clock_stamp(int64_t wall_ms);

/* The inverse of clock_stamp, or -1. Accepts NULL. */
int64_t clock_parse(const char *stamp);

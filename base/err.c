#include "base/err.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

PRINTF(2, 0) static void append_v(struct err *e, const char *fmt, va_list args)
{
	size_t used = strlen(e->text);

	vsnprintf(e->text + used, sizeof e->text - used, fmt, args);
}

PRINTF(2, 3) static void append(struct err *e, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	append_v(e, fmt, args);
	va_end(args);
}

/* Each of these builds its result apart, because an argument may be e->text itself. */

int err_set(struct err *e, int code, const char *fmt, ...)
{
	struct err made = { .code = code };
	va_list args;

	va_start(args, fmt);
	append_v(&made, fmt, args);
	va_end(args);
	if (code != 0)
		append(&made, ": %s", strerror(code));
	*e = made;
	return -1;
}

int err_wrap(struct err *e, const char *fmt, ...)
{
	struct err made = { .code = e->code };
	va_list args;

	va_start(args, fmt);
	append_v(&made, fmt, args);
	va_end(args);
	append(&made, ": %s", e->text);
	*e = made;
	return -1;
}

int err_hint(struct err *e, const char *fmt, ...)
{
	struct err made = *e;
	va_list args;

	append(&made, "; ");
	va_start(args, fmt);
	append_v(&made, fmt, args);
	va_end(args);
	*e = made;
	return -1;
}

int err_install(struct err *e, const char *package)
{
	return err_hint(e, "install it, on Debian or Ubuntu with: sudo apt install %s", package);
}

/*
 * Gives a program the answers of Linux 5.15 about its version and Landlock's. A ruleset made for
 * that version gets the old behaviour from any kernel, so the rest is real.
 */
#include <dlfcn.h>
#include <linux/landlock.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

/* It reads six arguments, however many there are, as libc's does. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
__attribute__((no_sanitize("address"))) long syscall(long number, ...)
{
	long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
	long a[6];
	va_list args;

	va_start(args, number);
	for (int i = 0; i < 6; i++)
		a[i] = va_arg(args, long);
	va_end(args);
	if (number == SYS_landlock_create_ruleset && (int)a[2] == LANDLOCK_CREATE_RULESET_VERSION)
		return 1;
	return real(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

int uname(struct utsname *name)
{
	int result = (int)syscall(SYS_uname, name);

	snprintf(name->release, sizeof name->release, "5.15.0");
	return result;
}

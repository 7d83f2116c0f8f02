/* Raw mode on standard input and output, and the promise to undo it however the process ends. */
#pragma once

#include "base/err.h"

/* Goes raw and writes `enter`. `leave` is written by tty_leave, by exit, or on a fatal signal. */
int tty_enter(const char *enter, const char *leave, struct err *e);

/* Does nothing unless entered. Input that has not been read is dropped. */
void tty_leave(void);

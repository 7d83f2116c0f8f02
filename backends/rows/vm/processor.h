/* What the host's processor offers a guest. */
#pragma once

#include "base/err.h"

/* Whether the rows with a guest kernel are built for this architecture. */
int processor_supported(struct err *e);

/* Whether this user can run an ordinary kernel under KVM. If not, the error has the fix. */
int processor_kvm(struct err *e);

/* The rate of the time stamp counter, which an emulated guest shares. Takes two milliseconds. */
long processor_khz(void);

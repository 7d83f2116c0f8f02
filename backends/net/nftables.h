/* The nftables rules of a capturing network namespace. */
#pragma once

#include <stdbool.h>

#include "base/err.h"

/* Where the rules send traffic: ports at the gate's address, and a group of the packet log. */
enum { RULES_TCP_PORT = 1, RULES_DNS_PORT = 53, RULES_LOG_GROUP = 1 };

/* For what this namespace's own programs send if `local`, otherwise for what comes in. */
int rules_install(bool local, bool ipv6, struct err *e);

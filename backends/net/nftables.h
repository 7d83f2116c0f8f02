/* The nftables rules of a capturing network namespace. */
#pragma once

#include <stdbool.h>

#include "base/err.h"

/* Where the rules send traffic: ports at the gate's address, and a group of the packet log. */
enum { NFTABLES_TCP_PORT = 1, NFTABLES_DNS_PORT = 53, NFTABLES_LOG_GROUP = 1 };

/* For what this namespace's own programs send if `local`, otherwise for what comes in. */
int nftables_install(bool local, bool ipv6, struct err *e);

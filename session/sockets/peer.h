/* Whose program is at the other end of a TCP connection within this machine. */
#pragma once

#include <stdbool.h>

/* True for this user's, root's, or that of the user who ran sudo. False if it cannot be told. */
bool peer_is_trusted(int sock);

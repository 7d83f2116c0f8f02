/* The keys for other machines. Only the client reads them, and only from the user's own config. */
#include "session/config/schema.h"

const struct setting_spec remote_keys[] = {
	{ .key = "remote.*.program",
	  .value = "CMD",
	  .help = "What ssh runs as bellglass on that host, if it is not on PATH there" },
	{ 0 },
};

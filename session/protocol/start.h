/* The one message by which a client tells a new bellglass-supervisor what to do. */
#pragma once

#include "base/ipc/message.h"
#include "session/config/settings.h"

enum start_mode {
	START_NEW,
	START_RESUME, /* Run an ended session again. */
	START_WAKE,   /* The same for a hibernated one, with the variables that it had. */
	START_REVIEW, /* Serve one client for an ended session, with no sandbox. */
};

struct start_setting {
	const char *key, *value, *origin;
	enum setting_source source;
};
LAYOUT(start_setting, FIELD(key), FIELD(value), FIELD(origin), FIELD(source))

struct start {
	enum start_mode mode;
	struct descriptor control; /* The client's connection. client_start sets it. */
	const char *name;          /* Empty for a new session that is named after its workspace. */

	/* The rest is not read for a review. */
	const char *workspace; /* Absolute and link-free. */
	struct strv command;
	bool headless, terminal; /* As in struct session. */
	bool restarts;           /* Likewise. */
	unsigned short rows, cols;
	const char *fork_of; /* Unless it is empty, these two are as in struct session. */
	int64_t fork_at;
	struct descriptor vault_key;
	/* As the client read and checked them, so that no file is read twice. */
	const struct start_setting *settings;
	size_t setting_count;
};
LAYOUT(start, FIELD(mode), FIELD(control), FIELD(name), FIELD(workspace),
       FIELD_MAX(command, 1 << 20), FIELD(headless), FIELD(terminal), FIELD(restarts), FIELD(rows),
       FIELD(cols), FIELD(fork_of), FIELD(fork_at), FIELD(vault_key),
       FIELD_LIST(settings, start_setting, 1 << 20))

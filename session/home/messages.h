/*
 * What the supervisor asks of bellglass-home, which alone reads the files in a private home. The
 * first message is a home_setup, and the rest are calls. Paths are relative to that home.
 */
#pragma once

#include "base/ipc/channel.h"

/* Ends the statements of a TOML file that the next start replaces. */
#define SEED_MARK " # set by bellglass at each start"

enum { LOGIN_MAX = 256 << 10, SEED_ITEMS_MAX = 1 << 16 };

struct home_setup {
	const char *path;
};
LAYOUT(home_setup, FIELD(path))

/* A member of a JSON or TOML file. A last step of "-" adds to an array. */
struct seed_member {
	struct strv steps;
	char *value;  /* JSON. */
	bool replace; /* Otherwise it is only a default. */
};
LAYOUT(seed_member, FIELD(steps), FIELD(value), FIELD(replace))

/* An MCP server of a TOML file, as marked text: what must come before all tables, and tables. */
struct seed_table {
	struct strv key;
	char *top, *tables;
};
LAYOUT(seed_table, FIELD(key), FIELD(top), FIELD(tables))

/* Answered with `done`. */
struct seed {
	const char *path;
	const char *first_text; /* For a file that is missing. */
	struct seed_member *members;
	size_t member_count;
	struct seed_table *tables;
	size_t table_count;
};
LAYOUT(seed, FIELD(path), FIELD(first_text), FIELD_LIST(members, seed_member, SEED_ITEMS_MAX),
       FIELD_LIST(tables, seed_table, SEED_ITEMS_MAX))

/*
 * Puts the shared copy of a login in the home, or drafts the next one from what has changed there.
 * An empty copy records a logout. A changed login that may not be shared is removed from the home.
 */
struct login_exchange {
	const char *path;
	struct strv member;       /* If the login is only this member of a JSON file. */
	struct descriptor shared; /* As it was at the start, or none. */
	struct descriptor draft;
	bool outward;
	bool trusted;       /* Any change is drafted. */
	struct strv issued; /* Otherwise each new token or URL must be one of these. */
};
LAYOUT(login_exchange, FIELD(path), FIELD(member), FIELD(shared), FIELD(draft), FIELD(outward),
       FIELD(trusted), FIELD(issued))

struct login_exchanged {
	bool drafted;
};
LAYOUT(login_exchanged, FIELD(drafted))

/* Looks for real tokens in a login file, or puts their placeholders there. */
struct token_file {
	const char *login, *path;
	struct strv members; /* Paths such as a/b, in the order of enum token_kind. */
	struct strv labels;  /* The logins whose placeholders may be there too. */
	/* If set, the file is read from the first and rewritten to the second. */
	struct descriptor shared, draft;
	bool rewrite;
};
LAYOUT(token_file, FIELD(login), FIELD(path), FIELD(members), FIELD(labels), FIELD(shared),
       FIELD(draft), FIELD(rewrite))

/* Empty for what the file does not hold. */
struct tokens_found {
	char *access, *refresh, *access_placeholder, *refresh_placeholder;
};
LAYOUT(tokens_found, FIELD_MAX(access, LOGIN_MAX), FIELD_MAX(refresh, LOGIN_MAX),
       FIELD_MAX(access_placeholder, LOGIN_MAX), FIELD_MAX(refresh_placeholder, LOGIN_MAX))

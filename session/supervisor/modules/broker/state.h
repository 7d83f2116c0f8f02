/*
 * The broker module: the secrets and logins that a session offers as placeholders. It uses
 * approvals. Egress uses it, and sets its two hooks.
 */
#pragma once

#include "base/file_stamp.h"
#include "session/supervisor/modules/approvals/state.h"

struct broker {
	struct session *s;
	struct offer *offers;
	size_t found;             /* How many placeholders of files were offered. */
	struct endpoint *aliases; /* What HOST_ALIAS stands for, on each one's port. */
	size_t alias_count;

	struct secret *loan_key; /* See loan.h. NULL unless the vault is another machine's. */

	struct login *logins;
	struct secret *vault_key; /* Kept only with logins, to read what other sessions store. */
	struct file_stamp vault_seen; /* The vault, as last read. */
	struct file_stamp local_seen; /* Likewise, the directory of the logins outside it. */

	/* The gate has to be told of an offer's placeholders, and of its value once delivered. */
	void (*changed)(struct session *s, const struct offer *o);
	/* What has waited for a secret may try again, or has failed. */
	void (*ready)(struct session *s, const char *secret, const char *failure);
};

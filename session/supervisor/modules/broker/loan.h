/*
 * Secrets that are lent by the vault of another machine, to a session that was started from there.
 * In place of a vault's key, the start brings a new key pair and the entries' descriptions. Each
 * value comes sealed to that pair, when the lender chooses, and is kept only in memory.
 */
#pragma once

#include "session/supervisor/modules/broker/offers.h"

/* Reads what the start brought. Gives either the vault's key or the lent entries, or neither. */
int loan_open(struct broker *b, struct secret **vault_key, json_t **entries, struct err *e);

bool loan_covers(const struct offer *o);

/* Takes its value from the member "box", if there is one that opens. */
void loan_receive(struct offer *o, const json_t *from);

/* For an `approve` of q. NULL unless the lender has yet to release a value; else the refusal. */
json_t *loan_await(struct session *s, const struct query *q, const json_t *args);
